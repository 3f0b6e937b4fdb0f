//! `rankle hunt`.
