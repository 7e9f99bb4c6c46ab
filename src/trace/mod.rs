//! Shows a trace, and the cause of a value.
//!
//! A trace is one piece of HTML with its data and its script inside, so it needs no kernel and no network. Until the
//! script runs, and wherever it is not allowed to, the HTML is a table of the values at each barrier.

mod cause;
mod data;
mod summary;
mod wording;

pub use cause::cause_bundle;

use crate::explain::Sources;
use crate::output::Bundle;
use warpbook_debugger::view::TraceView;
use warpbook_explain::Language;

/// Each comes after those that it imports.
const MODULES: [&str; 6] = [
    include_str!("viewer/dom.js"),
    include_str!("viewer/timeline.js"),
    include_str!("viewer/source.js"),
    include_str!("viewer/threads.js"),
    include_str!("viewer/memory.js"),
    include_str!("viewer/viewer.js"),
];
const STYLE: &str = include_str!("viewer/viewer.css");

/// The modules as one script, since a notebook's output has nowhere to import from.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).map(str::trim_start);
    let code = lines.filter(|line| !["import ", "/*", "*", "//"].iter().any(|start| line.starts_with(start)));
    let code: Vec<_> = code.map(|line| line.trim_start_matches("export ")).collect();
    format!("(() => {{\n{}\nmountAll();\n}})();", code.join("\n"))
}

pub fn trace_bundle(view: &TraceView, sources: &Sources, language: Language) -> Bundle {
    let summary = summary::Summary::new(view, sources, language);
    // With no `<`, nothing in the learner's text can end the element that holds it.
    let data = data::json(view, sources, language, STYLE).to_string().replace('<', "\\u003c");
    let html = format!(
        "<div class=\"warpbook-trace tex2jax_ignore mathjax_ignore\">{}<script type=\"application/json\">{data}</script></div>\
         <script>{}</script>",
        summary.to_html(),
        script()
    );
    Bundle::text(summary.to_text()).with("text/html", html)
}
