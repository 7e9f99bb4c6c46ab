FROM debian:12-slim
RUN --mount=type=bind,target=/source sh /source/container/set-up.sh
USER learner
WORKDIR /home/learner
EXPOSE 8888
CMD ["warpbook", "lab", "--", "--ip=0.0.0.0", "--no-browser"]
