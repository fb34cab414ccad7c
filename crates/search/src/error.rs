//! What can go wrong. Each kind stands for one SQLSTATE.

#[derive(Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    InvalidParameter,
    InvalidNumber,
    TooLarge,
    TooComplex,
    /// A client's binary form is not valid.
    InvalidBinary,
    /// A stored form is not valid.
    Damaged,
    /// [`Env::is_interrupted`](crate::Env::is_interrupted) said so.
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

macro_rules! err {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error { kind: $crate::error::ErrorKind::$kind, message: format!($($message)+) }
    };
}

macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error::err!($($error)+)) };
}

pub(crate) use {bail, err};
