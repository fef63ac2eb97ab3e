//! The values of flags that are one of a few words.

use clap::ValueEnum;

/// What lies past a picture's edge, by SciPy's names.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Border {
    /// c b a | a b c
    #[default]
    Reflect,
    /// d c b | a b c
    Mirror,
    /// a a a | a b c
    Nearest,
    /// x y z | a b c
    Wrap,
    /// 0 0 0 | a b c
    Constant,
}

impl From<Border> for cubelens::Border {
    fn from(border: Border) -> Self {
        match border {
            Border::Reflect => Self::Reflect,
            Border::Mirror => Self::Mirror,
            Border::Nearest => Self::Nearest,
            Border::Wrap => Self::Wrap,
            Border::Constant => Self::Constant,
        }
    }
}

/// How a convolution is computed.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Method {
    /// The faster for this size
    #[default]
    Auto,
    Direct,
    Fft,
}

impl From<Method> for cubelens::separable::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Auto => Self::Auto,
            Method::Direct => Self::Direct,
            Method::Fft => Self::Fft,
        }
    }
}
