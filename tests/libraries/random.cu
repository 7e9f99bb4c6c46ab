// cuRAND's generators and distributions. The integers must be the GPU's exactly.
#include "arrays.h"
#include <curand.h>

void show_bits(const std::string& name, int status, const Array<unsigned>& array) {
    std::vector<unsigned> values(array.count);
    cudaMemcpy(values.data(), array.device, 4 * array.count, cudaMemcpyDeviceToHost);
    unsigned hash = 0;
    for (unsigned value : values) hash = hash * 31 + value;
    printf("%s %d %08x\n", name.c_str(), status, hash);
}

int main() {
    curandGenerator_t generator;
    for (auto kind : {CURAND_RNG_PSEUDO_DEFAULT, CURAND_RNG_PSEUDO_MRG32K3A, CURAND_RNG_PSEUDO_MTGP32,
                      CURAND_RNG_PSEUDO_MT19937, CURAND_RNG_PSEUDO_PHILOX4_32_10, CURAND_RNG_QUASI_SOBOL32}) {
        std::string name = std::to_string(kind) + "_";
        size_t odd = 2 * pick(1, 3000) + 1, even = 2 * pick(1, 3000);
        Array<unsigned> bits(odd, 0, 0);
        Array<float> singles(even);
        Array<double> doubles(even);
        show(name + "Create", curandCreateGenerator(&generator, kind));
        show(name + "Seed", curandSetPseudoRandomGeneratorSeed(generator, pick(1, 1 << 30)));
        show(name + "Offset", curandSetGeneratorOffset(generator, pick(0, 99)));
        show_bits(name + "Generate", curandGenerate(generator, bits, odd), bits);
        show_bits(name + "Generate_again", curandGenerate(generator, bits, odd), bits);
        show("S" + name + "Uniform", curandGenerateUniform(generator, singles, even - 1), singles);
        show("S" + name + "Normal", curandGenerateNormal(generator, singles, even, 1, 2), singles);
        show("S" + name + "LogNormal", curandGenerateLogNormal(generator, singles, even, 0, 0.5f), singles);
        show("D" + name + "Uniform", curandGenerateUniformDouble(generator, doubles, even), doubles);
        show("D" + name + "Normal", curandGenerateNormalDouble(generator, doubles, even, -1, 3), doubles);
        show("D" + name + "LogNormal", curandGenerateLogNormalDouble(generator, doubles, even, 0, 0.5), doubles);
        show_bits(name + "Poisson", curandGeneratePoisson(generator, bits, odd, 4.5), bits);
        show(name + "Destroy", curandDestroyGenerator(generator));
    }
    Array<float> singles(8);
    std::vector<float> host(9);
    show("no_such_kind", curandCreateGenerator(&generator, (curandRngType)7));
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    show("odd_count", curandGenerateNormal(generator, singles, 7, 0, 1), singles);
    show("dimensions_of_pseudo", curandSetQuasiRandomGeneratorDimensions(generator, 3));
    curandDestroyGenerator(generator);
    curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    show("on_host", curandGenerateUniform(generator, &host[0], 9), host);
    curandDestroyGenerator(generator);
}
