//! Log-spline densities: f = exp(Σ aⱼBⱼ − c), fitted by maximum likelihood.
//!
//! The spline moments are the sufficient statistics, so a stream needs nothing else.
//!
//! ```
//! use densight_core::logspline;
//! use densight_core::spline::{Basis, SplineMoments};
//!
//! static BASIS: Basis<f32, 6> = Basis::fixed(&[0.0, 1.0, 3.0, 12.0]);
//!
//! let mut moments = SplineMoments::new();
//! for i in 0..1000 {
//!     moments.insert(&BASIS, -((i as f32 + 0.5) / 1000.0).ln()); // exponential
//! }
//! let fit = logspline::fit(&BASIS, &moments.means().unwrap(), moments.weight()).unwrap();
//! assert!((fit.density.log_pdf(2.0) + 2.0).abs() < 0.02);
//! assert!((fit.density.quantile(0.5).unwrap() - 2f32.ln()).abs() < 0.01);
//! ```

mod density;
mod grid;
mod integrals;
mod likelihood;
mod modes;
mod resolution;

pub use density::LogSpline;
pub use likelihood::{Fit, fit, leave_one_out};
pub use modes::{MAX_MODES, Mode};

pub(crate) use {density::Piece, grid::MAX_TRIMMED_OUTLIER_MASS};
