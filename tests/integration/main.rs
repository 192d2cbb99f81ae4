//! Tests of the library's public parts. Those that run the binary against oracles are in `tests/python`.

mod commits;
mod faulty;
mod lakes;
mod sessions;
mod simulation;
mod sql;
