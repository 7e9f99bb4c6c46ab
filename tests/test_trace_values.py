"""A trace's values against `printf`'s, over the conformance kernels.

Each kernel is traced as it is. A copy, which prints every variable after each statement, is then run.
"""

import re
import struct
from collections import defaultdict

from client import ROOT
from viewer_data import after_each_line, launches

KERNELS = ROOT / "tests/conformance/values"
SAMPLE = ["divergence", "half2_vector", "local_array_sort", "reduce_shuffle", "structs", "vector_types"]
# The first two need linking. The third has no statement that fits on a line, and the last reads the clock.
LEFT_OUT = ["child_launch", "child_tail_launch", "grid_3d", "named_barriers_hints"]
THREADS = [0, 1, 5, 31, 33]

# It is the same text for each kernel, so Rust is compiled once.
CELL = """{
    let read = |name: &str| std::fs::read_to_string(name).unwrap();
    let size: Vec<u32> = read("sizes").split(' ').map(|it| it.parse().unwrap()).collect();
    let next = |&x: &u32| Some(x ^ x << 13).map(|x| x ^ x >> 17).map(|x| x ^ x << 5);
    let words: Vec<u32> = std::iter::successors(next(&0x9E37_79B9), next).take(size[7] as usize).collect();
    let (input, mut output) = (DeviceBuffer::from_slice(&words)?, DeviceBuffer::<u32>::zeros(size[8] as usize)?);
    compile(&read("kernel.cu"))?;
    let test = kernel(&read("name"))?;
    let (grid, block) = ((size[0], size[1], size[2]), (size[3], size[4], size[5]));
    let mut launch = || test<<<grid, block, size[6]>>>(&input, &mut output);
    if read("mode") == "trace" { trace(launch)?.block(0).show() } else { launch()? }
    synchronize()?;
}"""


def pytest_generate_tests(metafunc):
    everything = [path.stem for path in sorted(KERNELS.glob("*.cu")) if path.stem not in LEFT_OUT]
    metafunc.parametrize("name", everything if metafunc.config.getoption("--all-traced") else SAMPLE)


def run(kernel, name, lines, mode):
    launch = dict(re.findall(r"(\w+)=(\S+)", lines[1]))
    grid, block = ([*launch[it].split(","), "1", "1"][:3] for it in ("grid", "block"))
    includes = [line for line in lines if line.startswith("#include")]
    body = ["" if line in includes else line.replace('extern "C" ', "") for line in lines]
    # Its first two lines are comments, and make way for the headers and a namespace of its own.
    files = {
        "kernel.cu": "\n".join([*includes, f"namespace {name}_{mode} {{", *body[1 + len(includes) :], "}"]),
        "name": f"{name}_{mode}::test",
        "sizes": " ".join([*grid, *block, launch["shared"], launch["in"], launch["out"]]),
        "mode": mode,
    }
    for file, text in files.items():
        (kernel.cwd / file).write_text(text)
    kernel.run(f":flags -arch=sm_{launch.get('arch', 75)}")
    return kernel.run(CELL)


def whole_statements(lines):
    """The numbers of the lines that hold one plain statement, after which another may be put."""
    code = [line.split("//")[0].strip() for line in lines]
    is_plain = re.compile(r"(?!(for|if|else|while|do|return|break|continue|case|default|goto)\b)[^{}]*;")
    return {
        number
        for number, (before, line, after) in enumerate(zip(code, code[1:], code[2:], strict=False), 2)
        if is_plain.fullmatch(line) and before[-1:] in ";{}" and not after.startswith(("else", "while (0"))
    }


def is_float(c_type):
    return c_type in ("float", "double", "__half", "half", "__nv_bfloat16")


def printing(line, name, c_type):
    rank = "(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))"
    is_chosen = " || ".join(f"{rank} == {thread}" for thread in THREADS)
    form, cast = ("%.17g", "(double)") if is_float(c_type) else ("%llu", "(unsigned long long)")
    cast += "(float)" if is_float(c_type) and c_type != "double" else ""
    call = f'printf("@ %u {line} {name} {form}\\n", {rank}, {cast}{name});'
    return f" if (blockIdx.x + blockIdx.y + blockIdx.z == 0 && ({is_chosen})) {call}"


def exact(text, c_type):
    if not is_float(c_type):
        return int({"true": 1, "false": 0}.get(text, text)) % 2**64
    number = float(text)
    return repr(number if c_type == "double" else struct.unpack("f", struct.pack("f", number))[0])


def test_values_equal_what_printf_prints(kernel, name):
    lines = (KERNELS / f"{name}.cu").read_text().splitlines()
    (launch,) = launches(run(kernel, name, lines, "trace").displays[-1])
    statements, traced, types, visits = whole_statements(lines), defaultdict(list), {}, defaultdict(int)
    for thread, line, variables in after_each_line(launch):
        if thread in THREADS and line in statements:
            visits[thread, line] += 1
            for variable, (c_type, text) in variables.items():
                if "*" not in c_type and not text.startswith("0x") and variable != "this":
                    traced[thread, line, variable].append(exact(text, c_type))
                    types[line, variable] = c_type

    for (line, variable), c_type in types.items():
        lines[line - 1] = lines[line - 1].split("//")[0] + printing(line, variable, c_type)
    printed = defaultdict(list)
    for thread, line, variable, text in re.findall(
        r"@ (\d+) (\d+) (\S+) (\S+)", run(kernel, name, lines, "print").stdout
    ):
        printed[int(thread), int(line), variable].append(exact(text, types[int(line), variable]))

    # A variable that is unset at some visits has no value to compare at those.
    compared = {key: values for key, values in traced.items() if len(values) == visits[key[:2]]}
    assert compared and compared == {key: printed[key] for key in compared}
    print(sum(map(len, compared.values())), "values")
