//! Cubic B-splines on any knots, their running moment sums, and the density that matches them.
//!
//! With fixed knots, the basis and the inverse of its Gram matrix are computed at compile time and
//! stored in flash. A sample then costs four cubics, and a fit one matrix-vector product.
//!
//! ```
//! use densight_core::spline::{Basis, GramInverse, SplineDensity, SplineMoments};
//!
//! static BASIS: Basis<f32, 8> = Basis::fixed(&[0.0, 0.2, 0.4, 0.6, 0.8, 1.0]);
//! static GRAM: GramInverse<8> = GramInverse::new(&BASIS);
//!
//! let mut moments = SplineMoments::new();
//! for i in 0..1000 {
//!     moments.insert(&BASIS, (i as f32 + 0.5) / 1000.0);
//! }
//! let raw = GRAM.solve(&BASIS, &moments.means().unwrap());
//! let density = SplineDensity::new(raw).unwrap();
//! assert!((density.pdf(0.3) - 1.0).abs() < 1e-3);
//! assert!((density.cdf(0.3) - 0.3).abs() < 1e-3);
//! ```

pub(crate) mod band;
mod basis;
pub(crate) mod cubic;
mod curve;
mod density;
mod gram;
mod moments;

pub use basis::{Basis, KnotError};
pub use curve::Spline;
pub use density::SplineDensity;
pub use gram::{FitError, Gram, GramInverse};
pub use moments::SplineMoments;

pub(crate) use {curve::combine_pieces, gram::add_scaled};
