# `docker compose up` prints the address of JupyterLab. The volume keeps your work.
services:
  warpbook:
    build: .
    init: true
    ports: ["127.0.0.1:8888:8888"]
    volumes: ["lessons:/home/learner/warpbook-lessons"]
volumes:
  lessons:
