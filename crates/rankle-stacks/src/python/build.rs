//! Tells whether a module is a Python interpreter, and of which version, by the symbols that it
//! exports for extension modules. Stripping leaves those.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use object::{Object, ObjectSymbol};

use crate::elf::Module;
use crate::live::lock;

/// `Py_Version` came with 3.11. Each earlier version is known by a function that it added.
const ADDED_IN: [(&str, u8); 3] =
    [("PyObject_GetAIter", 10), ("PyCMethod_New", 9), ("PyCode_NewWithPosOnlyArgs", 8)];

/// Addresses are those in the module's file.
pub struct Build {
    /// As `PY_VERSION_HEX`.
    version: Option<u32>,
    pub runtime: u64,
    /// The function that runs bytecode.
    pub eval: Range<u64>,
}

type Known = (Weak<Module>, Option<Arc<Build>>);

impl Build {
    /// Each module is examined once, so a job without Python pays a look-up for each frame.
    pub fn of(module: &Arc<Module>) -> Option<Arc<Self>> {
        // A weak reference keeps its address from being given to another module.
        static KNOWN: Mutex<Vec<Known>> = Mutex::new(Vec::new());
        let is_this = |(known, _): &&Known| known.as_ptr() == Arc::as_ptr(module);
        if let Some((_, build)) = lock(&KNOWN).iter().find(is_this) {
            return build.clone();
        }
        // Not under the lock, since the file's server may hang.
        let build = Self::examine(module).map(Arc::new);
        let mut known = lock(&KNOWN);
        known.retain(|(module, _)| module.strong_count() > 0);
        known.push((Arc::downgrade(module), build.clone()));
        build
    }

    fn examine(module: &Module) -> Option<Self> {
        let object = module.image.object()?;
        let (_, names) = module.image.section(&object, ".dynstr")?;
        memchr::memmem::find(&names, b"PyEval_EvalFrameEx")?;
        let defined = object.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        let symbols: HashMap<&str, Range<u64>> = defined
            .filter_map(|s| Some((s.name().ok()?, s.address()..s.address().saturating_add(s.size()))))
            .collect();
        symbols.get("PyEval_EvalFrameEx")?;
        let version = match symbols.get("Py_Version") {
            Some(at) => Some(u64::from_ne_bytes(*module.image.at(at.start)?.first_chunk()?) as u32),
            None => ADDED_IN
                .iter()
                .find(|(name, _)| symbols.contains_key(name))
                .map(|&(_, minor)| u32::from_be_bytes([3, minor, 0, 0xf0])),
        };
        let range = |name| symbols.get(name).cloned().unwrap_or_default();
        Some(Self { version, runtime: range("_PyRuntime").start, eval: range("_PyEval_EvalFrameDefault") })
    }

    /// `None` also for an alpha or a beta, whose layout is not yet that of the release.
    pub fn minor(&self) -> Option<u8> {
        let [major, minor, _, level] = self.version?.to_be_bytes();
        (major == 3 && level >= 0xc0).then_some(minor)
    }

    pub fn name(&self) -> String {
        match self.version.map(u32::to_be_bytes) {
            Some([major, minor, _, 0xc0..=0xff]) => format!("Python {major}.{minor}"),
            Some([major, minor, ..]) => format!("a pre-release of Python {major}.{minor}"),
            None => "Python before 3.8".to_owned(),
        }
    }
}
