//! The compiler through its public interface, with NVIDIA's real compilers behind it.

mod braces;
mod cache;
mod debug_info;
mod definitions;
mod launches;
mod macros;
mod messages;
mod notebook;
mod properties;
mod unnamed;
mod variables;
