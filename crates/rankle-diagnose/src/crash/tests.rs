//! Rules of precedence among failures, on scenes that are made up.
