//! Properties of reading that hold for any text.

use super::directives::Imposed;
use super::macros::Macros;
use super::source::Source;
use super::{closing_brace, has_main, lexer, pasted};
use crate::Block;
use crate::flags::Flags;
use crate::store::slice::{Request, Widening};
use crate::store::{Store, unit};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const FRAGMENTS: &str = "{~}~(~)~[~]~<~>~;~,~=~:~::~*~&~.~...~#~##~\\~\n~\r\n~\"~'~/*~*/~//~R\"(~é~\u{200b}~\u{a0}~0~a~b~A~A(~\
    int~struct~enum~class~typedef~using~namespace~template~operator~extern~\"C\"~inline~static~__shared__~__device__~\
    __global__~__attribute__~\n#if~\n#if A\n~\n#ifndef A\n~\n#elif~\n#else\n~\n#endif\n~\n#define~\n#define A~\
    \n#define A(a, ...)~\n#undef A\n~\n#include~\n#line~\n#pragma~defined~printf(~void f() {~namespace a {";

const DECLARATIONS: [&str; 12] = [
    "__device__ int NAME(int a = 1 < 2) { return '}'; }",
    "template <class T, int N = 2> __global__ void NAME(Box<T, N> b) { k<<<1, 1>>>(); }",
    "struct __align__(8) NAME : Base<1> { __device__ NAME() : a{1} {} };",
    "__constant__ float NAME[2][2] = {{1, 2}, {3, 4}};",
    "constexpr int NAME = pick<A, B>::value;",
    "typedef void (*NAME)(int, char);",
    "using NAME = Box<int>;",
    "enum { NAME = 1 << 2 };",
    "__device__ auto NAME = [](int) { return R\"(;})\"; };",
    "\n#if 1\n__device__\n#endif\nint NAME() { // {\n}",
    "extern \"C\" __global__ void __launch_bounds__(64) NAME() {}",
    "extern __shared__ __align__(8) char NAME[];",
];

fn soup() -> impl Strategy<Value = String> {
    let fragment = (
        prop::sample::select(FRAGMENTS.split('~').collect::<Vec<_>>()),
        prop::sample::select(&["", " ", " "][..]),
    );
    prop::collection::vec(fragment, 0..24)
        .prop_map(|parts| parts.iter().flat_map(|(text, gap)| [*text, *gap]).collect())
}

fn after(store: &Store, text: &str) -> Option<Store> {
    let block = Block { file: "cell".into(), line: 1, column: 1, text: text.into(), flags: Vec::new() };
    let imposed = Imposed { own: Macros::default(), passing: Macros::default() };
    Some(store.with(&Source::read(&block, &[]).ok()?, Flags::default(), &imposed).ok()?.0)
}

fn newest_unit(store: &Store) -> String {
    let request = Request { store, roots: store.newest(), block: store.block, new_flags: None };
    unit::write(&request.slice(&Widening::default(), &Flags::default(), &[]))
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_is_read_and_written_again(first in soup(), second in soup()) {
        has_main(&first);
        prop_assert!(closing_brace(&first).is_none_or(|offset| first[offset..].starts_with('}')), "not a brace");
        let store = after(&Store::default(), &first).unwrap_or_default();
        if let Some(store) = after(&store, &second) {
            let unit = newest_unit(&store);
            let mut newest = store.definitions.iter().filter(|definition| definition.block == store.block);
            prop_assert!(newest.all(|definition| unit.contains(&definition.declaration.snippet.text)));
        }
    }

    #[test]
    fn cleaning_keeps_lines(text in soup()) {
        prop_assert_eq!(pasted::clean(&text).matches('\n').count(), text.matches('\n').count());
    }

    #[test]
    fn declarations_are_cut_apart_and_named(
        chosen in prop::collection::vec((prop::sample::select(&DECLARATIONS[..]), prop::sample::select(&[" ", "\n", "; /* ; */"][..])), 1..5),
    ) {
        let named: Vec<_> = chosen.iter().enumerate().map(|(nth, (form, _))| form.replace("NAME", &format!("n{nth}"))).collect();
        let text: String = named.iter().zip(&chosen).flat_map(|(text, (_, gap))| [text.as_str(), gap]).collect();
        let store = after(&Store::default(), &text).unwrap();
        prop_assert_eq!(store.definitions.len(), named.len());
        for (nth, (definition, text)) in store.definitions.iter().zip(&named).enumerate() {
            prop_assert_eq!(definition.entities().map(|entity| entity.name.clone()).collect::<Vec<_>>(), [format!("n{nth}")]);
            let bare = |text| lexer::spell(&lexer::tokens(text)).trim_end_matches(';').to_owned();
            prop_assert_eq!(bare(&definition.declaration.snippet.text), bare(text));
        }
    }
}

#[test]
fn running_a_cell_again_leaves_nothing_behind() {
    let cell = "#ifndef G\n#define G\n#include <math.h>\n#ifdef X\n#undef X\n#endif\n#define X 1\n#if X\n#define Y 2\n#endif
        namespace a { struct V; struct V {}; __device__ V operator+(V, V) {} } using namespace a;
        __device__ int f(); __device__ int f() { return Y; } static_assert(Y, \"\");\n#endif";
    let stores: Vec<_> =
        std::iter::successors(Some(Store::default()), |store| after(store, cell)).take(8).collect();
    assert_eq!(stores[7].definitions.len(), stores[1].definitions.len());
    assert_eq!(newest_unit(&stores[7]), newest_unit(&stores[3]));
}
