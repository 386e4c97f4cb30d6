//! The fields that one model reads together.

use super::is_usable_value;

/// Which rows a model of several fields can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinMode {
    /// Rows with every feature and the target.
    Complete,
    /// Rows with every feature. One without the target is a query.
    AllFeatures,
    /// Rows with any field. A word is a category.
    AnyField,
    /// As [`JoinMode::AnyField`], but rows are time steps, so a line with one feature is not a row.
    Sequence,
}

impl JoinMode {
    /// Whether a row can be used, given its `values`: the features, then the target.
    #[inline(always)]
    pub fn accepts_row(self, mut values: impl DoubleEndedIterator<Item = f64>) -> bool {
        match self {
            Self::Complete => values.all(|value| !value.is_nan()),
            Self::AllFeatures => values.rev().skip(1).all(|value| !value.is_nan()),
            Self::AnyField | Self::Sequence => values.any(is_usable_value),
        }
    }

    /// Whether features may be words.
    pub fn accepts_categories(self) -> bool {
        matches!(self, Self::AnyField | Self::Sequence)
    }
}

/// The features and the target of one model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JointFields {
    /// The features, then the target, as the user typed them.
    pub names: Vec<String>,
    /// Which rows the model can use.
    pub mode: JoinMode,
}
