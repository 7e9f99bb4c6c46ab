// cuFFT's plans, in each rank and of each type.
#include "arrays.h"
#include <cufft.h>

template <class T, class Complex, class C2C, class R2C, class C2R>
void transforms(std::string name, const cufftType (&types)[3], C2C c2c, R2C r2c, C2R c2r) {
    for (int rank = 1; rank <= 3; rank++) {
        int sides[3] = {pick(2, 40 / rank), pick(2, 11), pick(2, 9)}, batch = rank == 1 ? pick(1, 3) : 1, count = batch;
        for (int axis = 0; axis < rank; axis++) count *= sides[axis];
        int kept = count / sides[rank - 1] * (sides[rank - 1] / 2 + 1);
        cufftHandle plans[3];
        for (int i = 0; i < 3; i++) {
            show("Plan", rank == 1   ? cufftPlan1d(&plans[i], sides[0], types[i], batch)
                         : rank == 2 ? cufftPlan2d(&plans[i], sides[0], sides[1], types[i])
                                     : cufftPlan3d(&plans[i], sides[0], sides[1], sides[2], types[i]));
        }
        Array<T> signal(2 * count), spectrum(2 * count), real(count), half(2 * kept);
        std::string label = name + std::to_string(rank) + "d_";
        show(label + "forward", c2c(plans[0], (Complex*)signal.device, (Complex*)spectrum.device, CUFFT_FORWARD), spectrum);
        show(label + "inverse_in_place", c2c(plans[0], (Complex*)signal.device, (Complex*)signal.device, CUFFT_INVERSE), signal);
        show(label + "from_real", r2c(plans[1], real, (Complex*)half.device), half);
        show(label + "to_real", c2r(plans[2], (Complex*)half.device, real), real);
        for (cufftHandle plan : plans) cufftDestroy(plan);
    }

    // A batch of 2-D signals, with gaps between the elements, the rows and the signals.
    int sides[2] = {pick(2, 6), pick(2, 7)}, from[2] = {7, 9}, to[2] = {6, 8};
    cufftHandle plan;
    Array<T> signal(2 * 400), spectrum(2 * 400);
    show("PlanMany", cufftPlanMany(&plan, 2, sides, from, 2, 130, to, 1, 51, types[0], 3));
    show(name + "strided", c2c(plan, (Complex*)signal.device, (Complex*)spectrum.device, CUFFT_FORWARD), spectrum);
    cufftDestroy(plan);

    // In place, a real row is padded to the size of its spectrum.
    Array<T> padded(sides[0] * 2 * (sides[1] / 2 + 1));
    size_t work;
    cufftCreate(&plan);
    show("MakePlan2d", cufftMakePlan2d(plan, sides[0], sides[1], types[1], &work));
    show(name + "real_in_place", r2c(plan, padded, (Complex*)padded.device), padded);
    cufftDestroy(plan);
}

int main() {
    for (int round = 0; round < 4; round++) {
        transforms<float, cufftComplex>("S", {CUFFT_C2C, CUFFT_R2C, CUFFT_C2R}, cufftExecC2C, cufftExecR2C, cufftExecC2R);
        transforms<double, cufftDoubleComplex>("D", {CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D}, cufftExecZ2Z, cufftExecD2Z, cufftExecZ2D);
    }
    cufftHandle plan;
    Array<float> signal(32);
    auto* complex = (cufftComplex*)signal.device;
    int sides[4] = {2, 2, 2, 2};
    show("no_length", cufftPlan1d(&plan, 0, CUFFT_C2C, 1));
    show("no_batch", cufftPlan1d(&plan, 8, CUFFT_C2C, 0));
    show("no_type", cufftPlan1d(&plan, 8, (cufftType)3, 1));
    show("rank_4", cufftPlanMany(&plan, 4, sides, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 1));
    show("no_plan", cufftExecC2C(12345, complex, complex, CUFFT_FORWARD), signal);
    cufftPlan1d(&plan, 8, CUFFT_C2C, 1);
    show("Destroy", cufftDestroy(plan));
    show("destroyed_twice", cufftDestroy(plan));
}
