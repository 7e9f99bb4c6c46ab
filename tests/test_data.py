"""CSV and .npy files, colour ranges and animations."""

import base64
import struct

import pytest

TABLES = {
    "plain": b"x,y\n1,2.5\n3,-4e1\n",
    "excel": "\ufeffx,y\r\n1,2.5\r\n3,-40\r\n,\r\n".encode(),
    "german": b'"x";"y"\r\n1;2,5\r\n3;-40\r\n',
    "unicode-text": "x\ty\r\n1\t2.5\r\n3\t-40\r\n".encode("utf-16"),
    "savetxt": b"# x y\n1.000e+00 2.500e+00\n3.000e+00 -4.000e+01\n",
    "spaced": b"x, y\n1, 2.5\n\n3, -40",
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_as_people_save_it(kernel, name):
    (kernel.cwd / "table.csv").write_bytes(TABLES[name])
    read = 'let table = data::read_csv("table.csv")?; (table.values::<f32>()?, table.column::<i32>("x")?)'
    assert kernel.value(read) == "([1.0, 2.5, 3.0, -40.0], [1, 3])"


def test_a_field_that_is_no_number_is_placed(kernel):
    (kernel.cwd / "pets.csv").write_text('name,legs\n"Rex, the dog",4\nTom,\n')
    kernel.run('let pets = data::read_csv("pets.csv")?;')
    assert kernel.value('(pets.text("name")?, pets.column::<f32>("legs")?)') == '(["Rex, the dog", "Tom"], [4.0, NaN])'
    assert "line 3, field 2" in kernel.fail('pets.column::<i32>("legs")?').error
    (kernel.cwd / "ragged.csv").write_text("1,2\n3,4,5\n")
    assert "line 2 has 3 fields" in kernel.fail('data::read_csv("ragged.csv")?').error


def npy(description, is_fortran, shape, contents):
    heading = repr({"descr": description, "fortran_order": is_fortran, "shape": shape}).ljust(117) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(heading)) + heading.encode() + contents


@pytest.mark.parametrize(
    "contents",
    [
        npy("<f8", False, (2, 3), struct.pack("<6d", 1, 2, 3, 4, 5, 6)),
        npy(">i2", True, (2, 3), struct.pack(">6h", 1, 4, 2, 5, 3, 6)),
    ],
)
def test_an_array_is_read_in_row_major_order(kernel, contents):
    (kernel.cwd / "a.npy").write_bytes(contents)
    assert kernel.value('data::read_npy::<i32>("a.npy")?') == "([1, 2, 3, 4, 5, 6], [2, 3])"
    (kernel.cwd / "a.npy").write_bytes(contents[:-3])
    assert "cut short" in kernel.fail('data::read_npy::<i32>("a.npy")?').error


def test_files_are_written(kernel):
    kernel.run(
        'data::write_npy("b.npy", &[1.5f32, 2.0], &[1, 2])?;'
        'data::write_csv("b.csv", &[0.1f32, 2.0], 2, &["a,b", "c"])?;'
    )
    written = (kernel.cwd / "b.npy").read_bytes()
    assert b"'<f4'" in written and b"(1, 2" in written and written.endswith(struct.pack("<2f", 1.5, 2))
    assert (kernel.cwd / "b.csv").read_text() == '"a,b",c\n0.1,2.0\n'


def test_a_fixed_range_and_an_animation(kernel):
    drawn = kernel.run("plot::heatmap(&[1, 2, 3, 99], 2, 2).range(0, 50)").data
    assert "beyond the range" in drawn["text/plain"] and "50" in drawn["image/svg+xml"]
    frames = "(0..3).map(|t| plot::heatmap(&[t, 0], 2, 1)).collect::<Vec<_>>()"
    picture = base64.b64decode(kernel.run(f"plot::animation({frames})").data["image/png"])
    assert picture[picture.index(b"acTL") + 4 :][:4] == struct.pack(">I", 3)
    assert "is for a heatmap" in kernel.fail("plot::line(&[1]).range(0, 1)").error


def test_a_long_list_of_numbers_keeps_its_values_and_its_type(kernel):
    numbers = ", ".join(f"{k}.5" for k in range(5000))
    kernel.run(f"let long = vec![-1.0f32, {numbers},];\nlet fixed = [{numbers}];")
    assert (
        kernel.value("(long.len(), long[5000], size_of_val(&long[0]), fixed[77], fixed.len())")
        == "(5001, 4999.5, 4, 77.5, 5000)"
    )


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("never_defined + 1", "run the cells above"),
        ("sqrt(2.0)", "x.sqrt()"),
        ("fn f() -> i32 { kept }", "cannot see the notebook's variables"),
        ("closure(1)", "closures and borrows end"),
        ("print(kept)", "Python"),
        ("import numpy as np", "Python"),
        ("for i in range(10):\n    kept += i", "Python"),
        ("int m = 5;", "declares a variable with `let`"),
    ],
)
def test_an_unknown_name_gets_the_hint_that_fits(kernel, code, words):
    kernel.run("let kept = 3; let closure = |x: i32| x;")
    error = kernel.fail(code).error
    assert words in error and "int let" not in error, error
