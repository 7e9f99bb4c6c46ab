"""Rust variables keep their values through edits and failures, or are dropped and named."""

import random
import re

import pytest
from client import SAXPY


def gone(result):
    named = re.findall(r"The variables? (.*?) (?:is|are) gone", result.shown)
    return set(re.findall(r"`(\w+)`", " ".join(named)))


def variables(kernel):
    return set(re.findall(r"^(\w+): ", kernel.value(":vars"), re.MULTILINE))


def test_an_edit_inside_a_type_drops_its_variables_and_no_others(kernel):
    kernel.run("""#[derive(DeviceCopy, Debug)] struct Vec2 { x: f32, y: f32 }
    #[derive(DeviceCopy, Debug)] struct Particle { pos: Vec2, mass: f32 }
    let ps = DeviceBuffer::from_slice(&[Particle { pos: Vec2 { x: 1.0, y: 2.0 }, mass: 10.0 }])?;
    let host = ps.to_vec()?;
    let other = 41;""")
    edit = "#[derive(DeviceCopy, Debug)] struct Vec2 { x: f32, y: f32, z: f32 }"
    assert "cannot use `ps`, because it changes `Vec2`" in kernel.fail(f"{edit}\nps.get(0)?.mass").shown
    assert (
        kernel.value("#[derive(DeviceCopy, Debug, PartialEq)] struct Vec2 { x: f32, y: f32 } ps.get(0)?.mass") == "10.0"
    )
    result = kernel.run(edit)
    assert gone(result) == {"ps", "host"} and "depend on `Vec2`" in result.shown
    assert "cannot find value `host`" in kernel.fail("host[0].mass").error
    assert kernel.value("other") == "41"


def test_a_trait_object_goes_when_its_methods_move(kernel):
    kernel.run("trait Shape { fn area(&self) -> i32; fn sides(&self) -> i32; }")
    kernel.run("""struct Square;
    impl Shape for Square { fn area(&self) -> i32 { 100 } fn sides(&self) -> i32 { 4 } }
    let (boxed, plain) = (Box::new(Square) as Box<dyn Shape>, Square);""")
    result = kernel.run("trait Shape { fn sides(&self) -> i32; fn area(&self) -> i32; }\nplain.area()")
    assert (gone(result), result.value) == ({"boxed"}, "100")


def test_a_type_can_gain_a_parameter_while_a_variable_has_it(kernel):
    kernel.run("struct Pair(u8, u8); let pairs = vec![Pair(1, 2)];")
    assert gone(kernel.run("struct Pair<T>(T, T);")) == {"pairs"}


def test_a_type_that_hides_one_of_the_preludes(kernel):
    kernel.run("let event = Event::new()?;")
    result = kernel.run("struct Event(u8);")
    assert gone(result) | gone(kernel.fail("let _ = &event;")) == {"event"}


NUMBERS = ["u8", "u16", "u64"]
# Each item with its versions, and each variable's type with the items under it.
ITEMS = {
    "Real": [f"type Real = {number};" for number in NUMBERS],
    "N": [f"const N: usize = {n};" for n in [1, 2, 3]],
    "Leaf": [f"#[derive(Debug, Default)] struct Leaf {{ {more} a: Real }}" for more in ["", "b: String,", "c: u64,"]],
    "Row": [f"#[derive(Debug, Default)] struct Row([{number}; N]);" for number in NUMBERS],
    "Tree": [f"#[derive(Debug, Default)] struct Tree({parts});" for parts in ["Leaf, Row", "Row, Leaf"]],
}
UNDER = {"Leaf": {"Leaf", "Real"}, "Row": {"Row", "N"}, "Tree": set(ITEMS), "String": set()}


@pytest.mark.parametrize("seed", [1, 2])
def test_after_any_edits_a_variable_has_its_value_or_was_named(kernel, seed):
    chance, now, live = random.Random(seed), {name: versions[0] for name, versions in ITEMS.items()}, {}
    kernel.run("\n".join(now.values()))
    for step in range(10):
        item, kind, name = chance.choice(list(ITEMS)), chance.choice(list(UNDER)), f"v{seed}_{chance.randrange(4)}"
        text, fails = chance.choice(ITEMS[item]), step % 4 == 3
        outdated = {it for it, (of, _) in live.items() if text != now[item] and item in UNDER[of]}
        cell = f"{text}\nlet {name} = vec![({kind}::default(), {step}u16), Default::default()];"
        result = kernel.execute(f'{cell} assert!(!{str(fails).lower()}); print!("{{{name}:?}}");')
        assert result.reply["status"] == ("error" if fails else "ok"), result.error
        assert {it for it in gone(result) if it in live} == outdated - (set() if fails else {name})
        now[item], live = text, {it: known for it, known in live.items() if it not in outdated}
        if not fails:
            live[name] = (kind, result.stdout)
        shown = kernel.run("".join(f'println!("{{{it}:?}}");' for it in live) + "()")
        assert shown.stdout.splitlines() == [value for _, value in live.values()]


@pytest.mark.parametrize("failure", ['panic!("no");', '"x".parse::<u8>()?;'])
def test_a_failed_cell_keeps_the_earlier_value_unless_it_moves_it(kernel, failure):
    kernel.run("let mut keep = 7; let (used, eaten) = (vec![1], vec![2]);")
    result = kernel.fail(f"""let keep = "other"; let used = used.into_iter().sum::<i32>(); drop(eaten);
    let fresh = 1; if fresh == 1 {{ {failure} }}""")
    assert gone(result) == {"used", "eaten"} and "moves them" in result.shown
    assert kernel.value("keep += 1; keep") == "8"
    assert not variables(kernel) & {"used", "eaten", "fresh"}


def test_lesson_one_without_its_guard_keeps_the_buffers(kernel):
    kernel.run(SAXPY)
    assert not gone(kernel.fail(SAXPY.replace("if (i < n) ", "")))
    assert kernel.value("(n, y.get(999)?)") == "(1000, 4.0)"


def test_an_interrupted_cell_keeps_the_earlier_value(kernel):
    kernel.run('let held = String::from("first");')
    kernel.interrupt_after("on", 'let held = 2; println!("on"); while held == 2 { synchronize()?; }')
    assert kernel.value("held") == '"first"'


def test_a_slice_pattern_replaces_the_earlier_values(kernel):
    kernel.run("let [left, right] = [1, 2];")
    kernel.run("let [left, mut right] = [3, 4];")
    assert kernel.value("right += 1; (left, right)") == "(3, 5)"


def test_a_restart_leaves_no_variable_and_blames_no_type(kernel):
    kernel.run("let before = 41;")
    results = [kernel.run(cell) for cell in [":restart", "let before = 42;", ":restart", "let after = 1;"]]
    assert not any("gone" in result.shown + result.stdout for result in results)
    assert variables(kernel) == {"after"}
