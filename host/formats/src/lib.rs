//! Change-message formats, and the MySQL types that they name.

pub mod canal;
pub mod mysql;
