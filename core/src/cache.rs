//! Keeps plans from one call to the next, for callers that cannot hold them themselves.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Device, Result};

/// The plans of one device hold at most a quarter of its budget, and at most this.
const MAX_BYTES: u64 = 4 << 30;

struct Entry {
    device: Device,
    key: Box<dyn Any + Send + Sync>,
    plan: Box<dyn Any + Send + Sync>,
    /// The most by which the device's used memory has grown while it was lent.
    bytes: u64,
}

/// The plans that were used last, within a bound. Clones share them. The default keeps none.
///
/// ```
/// use cubelens::{Device, PlanCache, blur};
///
/// let device = Device::best()?;
/// let plans = PlanCache::new(8);
/// let frame = device.zeros((48, 64))?;
/// let mut built = 0;
/// for sigma in [2.0, 3.0, 2.0] {
///     let options = blur::Options::gaussian(sigma);
///     let mut plan = plans.lend(&device, (frame.dim(), options), |(shape, options)| {
///         built += 1;
///         blur::Plan::new(&device, *shape, options.clone())
///     })?;
///     plan.run(&frame)?;
/// }
/// assert_eq!(built, 2);
/// # Ok::<(), cubelens::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct PlanCache {
    capacity: usize,
    /// The oldest first.
    entries: Arc<Mutex<Vec<Entry>>>,
}

impl PlanCache {
    /// Keeps up to so many plans. Those of a device hold at most a quarter of its budget and 4 GiB,
    /// except for the last one.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Arc::default() }
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The plan that was built for an equal key on this device, or else a new one. No one else gets
    /// it until it is dropped.
    pub fn lend<K, P>(
        &self,
        device: &Device,
        key: K,
        build: impl FnOnce(&K) -> Result<P>,
    ) -> Result<Lent<P>>
    where
        K: Any + PartialEq + Send + Sync,
        P: Any + Send + Sync,
    {
        let used_before = device.memory_used();
        let is_it = |entry: &mut Entry| {
            entry.device.raw.is(&device.raw)
                && entry.plan.is::<P>()
                && entry.key.downcast_ref() == Some(&key)
        };
        let kept = self.entries().extract_if(.., is_it).next();
        let entry = match kept {
            Some(entry) => entry,
            None => Entry {
                device: device.clone(),
                plan: Box::new(build(&key)?),
                key: Box::new(key),
                bytes: 0,
            },
        };
        Ok(Lent {
            cache: self.clone(),
            entry: Some(entry),
            used_before,
            kind: std::marker::PhantomData,
        })
    }

    /// Drops all that it holds, and says whether there were any.
    pub fn clear(&self) -> bool {
        !std::mem::take(&mut *self.entries()).is_empty()
    }

    fn keep(&self, entry: Entry) {
        let device = entry.device.clone();
        let mut room = MAX_BYTES.min(device.memory_budget() / 4).checked_sub(entry.bytes);
        let mut entries = self.entries();
        entries.reverse();
        entries.retain(|older| {
            if older.device.raw.is(&device.raw) {
                room = room.and_then(|room| room.checked_sub(older.bytes));
                return room.is_some();
            }
            true
        });
        entries.insert(0, entry);
        entries.truncate(self.capacity);
        entries.reverse();
    }
}

impl fmt::Debug for PlanCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PlanCache({} of {})", self.entries().len(), self.capacity)
    }
}

/// A plan that goes back to its [`PlanCache`] when it is dropped.
pub struct Lent<P> {
    cache: PlanCache,
    entry: Option<Entry>,
    used_before: u64,
    kind: std::marker::PhantomData<P>,
}

const HELD: &str = "a loan has a plan of its type until it is dropped";

impl<P: Any> Deref for Lent<P> {
    type Target = P;

    fn deref(&self) -> &P {
        self.entry.as_ref().and_then(|entry| entry.plan.downcast_ref()).expect(HELD)
    }
}

impl<P: Any> DerefMut for Lent<P> {
    fn deref_mut(&mut self) -> &mut P {
        self.entry.as_mut().and_then(|entry| entry.plan.downcast_mut()).expect(HELD)
    }
}

impl<P> Drop for Lent<P> {
    fn drop(&mut self) {
        // A panic may have left it half changed.
        if let Some(mut entry) = self.entry.take().filter(|_| !std::thread::panicking()) {
            entry.bytes =
                entry.bytes.max(entry.device.memory_used().saturating_sub(self.used_before));
            self.cache.keep(entry);
        }
    }
}

impl<P> fmt::Debug for Lent<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lent<{}>", std::any::type_name::<P>())
    }
}
