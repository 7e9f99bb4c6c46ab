//! Showing values in the notebook.
//!
//! Rust has no specialisation, so every last expression is formatted with `Debug`. A type with a richer form
//! offers it from inside its `Debug`, which also works when it is wrapped in a `Result` or a `Vec`.

use crate::{error, notebook, runtime};
use std::cell::RefCell;
use std::fmt::Debug;
use warpbook_ipc::cell::{Request, Stop};

pub(crate) use warpbook_ipc::cell::Shown;

thread_local! {
    /// `Some` while a last expression is being formatted.
    static OFFERS: RefCell<Option<Vec<Shown>>> = const { RefCell::new(None) };
}

fn send(shown: Shown, is_value: bool) {
    if let Err(failure) = notebook::ask(&Request::Show { shown, is_value }) {
        let message = failure.to_string();
        runtime::fail_cell(Stop::Error { message, failure: Some(failure), site: None, origin: None });
    }
}

/// Shows something now. If it cannot be shown, the cell goes on, and ends as an error.
pub(crate) fn show(shown: Shown) {
    crate::interrupt::obey();
    send(shown, false);
}

/// For a `Debug` impl: gives the form to show if the value is a cell's last expression.
pub(crate) fn offer(form: impl FnOnce() -> Shown) {
    if OFFERS.with_borrow(Option::is_some) {
        let form = form();
        OFFERS.with_borrow_mut(|offers| offers.iter_mut().for_each(|offers| offers.push(form.clone())));
    }
}

fn show_value(value: &dyn Debug, type_name: &str) {
    let type_name = type_name.trim_start_matches('&');
    OFFERS.set(Some(Vec::new()));
    let (text, error) = error::find_in(|| format!("{value:?}"));
    let offers = OFFERS.take().unwrap_or_default();
    let in_result = type_name.strip_prefix("core::result::Result<");
    if let Some(error) = error.filter(|_| in_result.is_some() && text.starts_with("Err(")) {
        let (message, failure) = (error.to_string(), Some(error.failure().clone()));
        return runtime::fail_cell(Stop::Error { message, failure, site: error.site(), origin: None });
    }
    let is_ours = in_result.unwrap_or(type_name).starts_with("warpbook::") && !offers.is_empty();
    let says_nothing =
        type_name == "()" || in_result.is_some_and(|inner| inner.starts_with("(), warpbook::"));
    for shown in offers {
        send(shown, is_ours);
    }
    if !is_ours && !says_nothing {
        send(Shown::Text(text), true);
    }
}

/// evcxr tries this method first, and compiles the cell a second time if there is none.
pub trait ShowValue {
    fn evcxr_display(&self);
}

impl<T: Debug + ?Sized> ShowValue for T {
    fn evcxr_display(&self) {
        show_last(self);
    }
}

#[inline(never)]
pub fn show_last<T: Debug + ?Sized>(value: &T) {
    show_value(&value, std::any::type_name::<T>());
}
