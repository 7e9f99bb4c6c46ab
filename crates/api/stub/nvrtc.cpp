// NVRTC for programs on the simulator. Each call goes to NVIDIA's library, and gives what that gives.
//
// Each source is also remembered. When its PTX or its cubin is loaded, it is built again with line numbers and with
// `-G`, so that findings have the learner's lines and names.

#include <nvrtc.h>

#define REAL(name) ((decltype(&name))real_function(REAL_NVRTC, #name))

namespace {

struct RuntimeSource {
    std::string text, name;
    std::vector<std::string> headers, header_names, expressions, options;
    // What the program has been given.
    std::vector<std::string> images;
    // The program, until it is destroyed.
    nvrtcProgram program;
};

pthread_mutex_t sources_mutex = PTHREAD_MUTEX_INITIALIZER;
// Never destroyed, since the destructors of the program's globals may still load a module.
std::vector<RuntimeSource>& runtime_sources = *new std::vector<RuntimeSource>;

template <class Change> nvrtcResult remember(nvrtcResult result, nvrtcProgram program, Change change) {
    Locked locked(sources_mutex);
    for (RuntimeSource& source : runtime_sources)
        if (result == NVRTC_SUCCESS && program && source.program == program) change(source);
    return result;
}

std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
    std::vector<const char*> pointers;
    for (const std::string& string : strings) pointers.push_back(string.c_str());
    return pointers;
}

// NVRTC's cache would start the driver.
nvrtcResult compile(nvrtcProgram program, std::vector<std::string> options) {
    if (CUDART_VERSION >= 12090) options.push_back("--no-cache");
    return REAL(nvrtcCompileProgram)(program, options.size(), c_strings(options).data());
}

// Empty if the build fails.
std::string rebuild(const RuntimeSource& source, size_t number, const char* option) {
    std::vector<std::string> options = {option, "-arch=compute_90"};
    for (const std::string& given : source.options) {
        auto has = [&](const char* part) { return given.find(part) != std::string::npos; };
        bool is_replaced = has("-arch") || has("compute_") || has("sm_") || given == "-G" || has("-device-debug") ||
                           has("-lineinfo") || has("-generate-line-info");
        if (!is_replaced || has("-I") || has("-D") || has("-include")) options.push_back(given);
    }
    std::string ptx, marked = "#line 1 \"nvrtc-" + std::to_string(number) + ".cu\"\n" + source.text;
    nvrtcProgram program;
    if (REAL(nvrtcCreateProgram)(&program, marked.c_str(), source.name.c_str(), source.headers.size(),
                                 c_strings(source.headers).data(), c_strings(source.header_names).data()))
        return ptx;
    for (const std::string& expression : source.expressions) REAL(nvrtcAddNameExpression)(program, expression.c_str());
    size_t bytes;
    if (!compile(program, options) && !REAL(nvrtcGetPTXSize)(program, &bytes))
        ptx.resize(bytes), REAL(nvrtcGetPTX)(program, ptx.data());
    return REAL(nvrtcDestroyProgram)(&program), ptx.c_str();
}

// Sets both builds of the source that an image was made from, and leaves them empty if NVRTC did not make it.
void find_builds(const char* image, std::string& ptx, std::string& debug_ptx) {
    Locked locked(sources_mutex);
    for (size_t index = runtime_sources.size(); index-- > 0;)
        for (const std::string& given : runtime_sources[index].images) {
            // The image's size is not known, so nothing is read past its first difference.
            size_t same = 0;
            while (same < given.size() && image[same] == given[same]) same++;
            if (same < given.size()) continue;
            const RuntimeSource& source = runtime_sources[index];
            server::name_source(index + 1, text(source.text.c_str())).ask();
            ptx = rebuild(source, index + 1, "-lineinfo"), debug_ptx = rebuild(source, index + 1, "-G");
            return;
        }
}

template <class Size> nvrtcResult remember_image(nvrtcResult result, nvrtcProgram program, char* image, Size size_of) {
    size_t bytes = 0;
    size_of(program, &bytes);
    return remember(result, program, [&](RuntimeSource& it) { if (bytes > 0) it.images.emplace_back(image, bytes); });
}

} // namespace

extern "C" {

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                               const char* const* headers, const char* const* names) {
    // NVRTC looks for its built-in functions by the library's name alone.
    static void* builtins = dlopen(REAL_NVRTC_BUILTINS, RTLD_LAZY | RTLD_LOCAL);
    nvrtcResult result = REAL(nvrtcCreateProgram)(program, source, name, count, headers, names);
    Locked locked(sources_mutex);
    if (result == NVRTC_SUCCESS)
        runtime_sources.push_back({source, name ? name : "", {headers, headers + count}, {names, names + count}, {}, {}, {}, *program});
    return result;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
    if (program) remember(NVRTC_SUCCESS, *program, [](RuntimeSource& it) { it.program = nullptr; });
    return REAL(nvrtcDestroyProgram)(program);
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram program, const char* name) {
    return remember(REAL(nvrtcAddNameExpression)(program, name), program,
                    [&](RuntimeSource& it) { it.expressions.push_back(name); });
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* given) {
    std::vector<std::string> options(given, given + (given && count > 0 ? count : 0));
    return remember(compile(program, options), program, [&](RuntimeSource& it) { it.options = options; });
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) {
    return remember_image(REAL(nvrtcGetPTX)(program, ptx), program, ptx, REAL(nvrtcGetPTXSize));
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
    return remember_image(REAL(nvrtcGetCUBIN)(program, cubin), program, cubin, REAL(nvrtcGetCUBINSize));
}

const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }
}
