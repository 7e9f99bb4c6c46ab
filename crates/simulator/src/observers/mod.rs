//! The observers, which watch a launch and change none of its results.
//!
//! The executor announces [events](crate::execute::WarpEvent) to [`Observers`], and knows none of them by name.
//! Each keeps its own state, so any set can run together. To add one, implement [`Observer`] in a new module and
//! put it in the list at the end of this file.

mod async_copies;
mod barriers;
mod breakpoint;
mod busiest;
mod counts;
mod division;
mod footprint;
mod notes;
mod races;
mod uninitialized;

pub use breakpoint::{Moment, Until};

use crate::execute::{
    BlockEvent, BlockState, Executor, GlobalAccess, Grid, Regular, Running, Step, WarpEvent,
};

/// An observer gets only shared references to the machine. It reports with [`Running::warn`], or by returning a stop.
///
/// Mark `warp_event` and `block_event` `#[inline(always)]`, and let them only match on the event. Each place that
/// announces one then compiles to a direct call, or to nothing.
pub(crate) trait Observer: Default + Send {
    /// Whether it looks for bugs, and so runs whenever checks are on.
    const IS_CHECK: bool;

    /// Another grid of the same launch is about to run.
    fn start_grid(&mut self) {
        *self = Self::default();
    }

    /// An observer for each of the host threads that are to run the grid's remaining blocks. Any finding of
    /// theirs has the blocks run again in order. `None` keeps the grid on one thread.
    fn fork(&self, threads: usize) -> Option<Vec<Self>> {
        Some((0..threads).map(|_| Self::default()).collect())
    }

    /// Takes back a fork whose blocks need not be run again.
    fn join(&mut self, _fork: Self) {}

    fn warp_event(&mut self, _at: &Running, _event: WarpEvent) -> Step {
        Ok(())
    }

    fn block_event(&mut self, _executor: &Executor, _block: &BlockState, _event: BlockEvent) -> Step {
        Ok(())
    }

    /// Under the screen, a regular access to global memory is announced in this way, and not as a warp's event.
    fn regular_access(&mut self, _grid: &Grid, _access: &GlobalAccess<Regular>) {}

    /// Asked when a barrier has nobody left to wait for. One that is held stays shut, and its block stalls.
    fn holds_barrier(&mut self, _executor: &Executor, _block: &BlockState, _id: usize) -> bool {
        false
    }

    /// Asked before each op of a warp that is [watched](crate::execute::Warp::watch_ops), except the op that the
    /// machine has just paused at.
    fn wants_pause(&mut self, _at: &Running) -> bool {
        false
    }
}

/// An observer's state for one of the blocks that are running, made when it is first needed.
#[inline(always)]
fn of_block<'a, T: Default>(states: &'a mut Vec<T>, block: &BlockState) -> &'a mut T {
    if states.len() <= block.slot {
        states.resize_with(block.slot + 1, T::default);
    }
    &mut states[block.slot]
}

macro_rules! observers {
    ($($name:ident: $type:ty,)*) => {
        /// Which observers watch a launch.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct ObserverSet {
            $(pub $name: bool,)*
        }

        impl ObserverSet {
            /// All that look for bugs, or none.
            pub fn checks(are_on: bool) -> Self {
                Self { $($name: are_on && <$type>::IS_CHECK,)* }
            }

            pub(crate) fn has_checks(self) -> bool {
                $(self.$name && <$type>::IS_CHECK)||*
            }
        }

        #[derive(Default)]
        pub(crate) struct Observers {
            $(pub $name: Option<$type>,)*
        }

        impl Observers {
            pub fn new(set: ObserverSet) -> Self {
                Self { $($name: set.$name.then(<$type>::default),)* }
            }

            pub fn is_empty(&self) -> bool {
                $(self.$name.is_none())&&*
            }

            pub fn start_grid(&mut self) {
                $(self.$name.iter_mut().for_each(Observer::start_grid);)*
            }

            pub fn fork(&self, threads: usize) -> Option<Vec<Self>> {
                let mut sets: Vec<_> = (0..threads).map(|_| Self::default()).collect();
                $(if let Some(observer) = &self.$name {
                    sets.iter_mut().zip(observer.fork(threads)?).for_each(|(set, fork)| set.$name = Some(fork));
                })*
                Some(sets)
            }

            pub fn join(&mut self, fork: Self) {
                $(if let (Some(observer), Some(fork)) = (&mut self.$name, fork.$name) { observer.join(fork); })*
            }

            #[inline(always)]
            pub fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
                $(if let Some(observer) = &mut self.$name { observer.warp_event(at, event)?; })*
                Ok(())
            }

            #[inline(always)]
            pub fn block_event(&mut self, executor: &Executor, block: &BlockState, event: BlockEvent) -> Step {
                $(if let Some(observer) = &mut self.$name { observer.block_event(executor, block, event)?; })*
                Ok(())
            }

            #[inline(never)]
            pub fn regular_access(&mut self, grid: &Grid, access: &GlobalAccess<Regular>) {
                $(if let Some(observer) = &mut self.$name { observer.regular_access(grid, access); })*
            }

            #[inline(always)]
            pub fn holds_barrier(&mut self, executor: &Executor, block: &BlockState, id: usize) -> bool {
                $(self.$name.as_mut().is_some_and(|observer| observer.holds_barrier(executor, block, id)))|*
            }

            #[inline(always)]
            pub fn wants_pause(&mut self, at: &Running) -> bool {
                $(self.$name.as_mut().is_some_and(|observer| observer.wants_pause(at)))|*
            }
        }
    };
}

impl Observers {
    /// Whether it has the checks that the [screen](crate::speculate) stands in for.
    pub fn can_be_screened(&self) -> bool {
        self.races.is_some() && self.uninitialized.is_some()
    }

    /// Leaves races to the screen. Returns whether any observer still needs to see every access.
    pub fn give_way_to_screen(&mut self) -> bool {
        self.races = None;
        self.footprint.is_some()
    }
}

// Each event reaches them in this order.
observers! {
    uninitialized: uninitialized::Uninitialized,
    races: races::Races,
    barriers: barriers::SkippedBarriers,
    divisions: division::DivisionByZero,
    async_copies: async_copies::AsyncCopies,
    notes: notes::Notes,
    footprint: footprint::Footprints,
    busiest: busiest::BusiestThread,
    counts: counts::Counter,
    sampler: crate::sampling::Forwarder,
    follower: crate::follow::Forwarder,
    breakpoint: breakpoint::Breakpoint,
}
