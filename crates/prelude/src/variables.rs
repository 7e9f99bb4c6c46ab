//! Where Rust variables wait between cells. The names here are those that evcxr's generated code calls.

use crate::runtime::{has_failed, tell_evcxr};
use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct VariableStore(HashMap<&'static str, Box<dyn Any>>);

pub fn create_variable_store() -> *mut VariableStore {
    Box::into_raw(Box::default())
}

// For all but common types the generic methods are compiled into the cell, so they hand all work to ones that are not.
impl VariableStore {
    #[inline(never)]
    pub fn put_variable<T: 'static>(&mut self, name: &'static str, value: T) {
        self.put(name, Box::new(value));
    }

    #[inline(never)]
    pub fn check_variable<T: 'static>(&mut self, name: &'static str) -> bool {
        self.check(name, TypeId::of::<T>())
    }

    #[inline(never)]
    pub fn take_variable<T: 'static>(&mut self, name: &'static str) -> T {
        let value = Box::into_raw(self.take(name, TypeId::of::<T>()));
        // SAFETY: `take` has checked the type.
        *unsafe { Box::from_raw(value.cast::<T>()) }
    }

    /// Keeps the earlier value of a variable that the cell declares again, unless the cell got to its end.
    #[inline(never)]
    pub fn put_if_failed<T: 'static>(&mut self, name: &'static str, value: T) {
        if has_failed() && !self.0.contains_key(name) {
            self.put_variable(name, value);
        }
    }

    /// Takes a variable that evcxr has forgotten.
    pub fn restore<T: 'static>(&mut self, name: &'static str) -> T {
        self.take_variable(name)
    }

    /// The value is dropped by the code that was built with it, so its type may have changed since.
    #[inline(never)]
    pub fn discard(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.keys().map(|&name| name.into()).collect()
    }

    pub fn lazy_arc<T: 'static>(&mut self, name: &'static str, create: impl FnOnce() -> T) -> Arc<T> {
        let value = if self.0.contains_key(name) { self.take_variable(name) } else { Arc::new(create()) };
        self.put_variable(name, Arc::clone(&value));
        value
    }

    #[inline(never)]
    fn put(&mut self, name: &'static str, value: Box<dyn Any>) {
        self.0.insert(name, value);
    }

    #[inline(never)]
    fn holds(&self, name: &str, type_id: TypeId) -> bool {
        self.0.get(name).is_some_and(|value| (**value).type_id() == type_id)
    }

    /// If the variable is not as evcxr remembers it, evcxr forgets it and builds the cell again.
    #[inline(never)]
    fn check(&mut self, name: &str, type_id: TypeId) -> bool {
        let holds = self.holds(name, type_id);
        if !holds {
            self.discard(name);
            tell_evcxr(&format!("EVCXR_VARIABLE_CHANGED_TYPE:{name}"));
        }
        holds
    }

    #[inline(never)]
    fn take(&mut self, name: &str, type_id: TypeId) -> Box<dyn Any> {
        let value = if self.holds(name, type_id) { self.0.remove(name) } else { None };
        value.expect("every variable is checked before it is taken")
    }
}
