//! Streaming distribution estimates in fixed memory, with no allocator, clock or I/O.
//!
//! *Accumulators* take samples in constant time and can be scaled, merged and serialised.
//! *Estimators* are pure functions of an accumulator.
#![no_std]

pub mod auto;
pub mod change;
pub mod compare;
pub mod density;
pub mod dependence;
pub mod forget;
pub mod logspline;
#[doc(hidden)]
pub mod math;
pub mod neighbours;
pub mod persist;
pub mod predict;
mod quadrature;
mod real;
pub mod regression;
#[doc(hidden)]
pub mod simd;
pub mod sketch;
pub mod spline;
pub mod wire;

pub use real::Real;

mod sealed {
    /// A supertrait of the public traits that only this crate can implement.
    pub trait Sealed {}
}

/// Compiles and runs the Rust snippets of the user documentation.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/device-rust.md")]
struct DocumentationSnippets;
