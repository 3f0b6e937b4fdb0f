//! Charm++ and Realm.
