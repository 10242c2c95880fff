//! Bounds a queue in bytes.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Even an empty item costs this much, which bounds a queue's length too.
const UNIT: usize = 1024;

pub(crate) struct Budget {
    free: Arc<Semaphore>,
    units: u32,
}

/// Returns its bytes when dropped.
pub(crate) struct Share {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        let units = u32::try_from(bytes / UNIT).unwrap_or(u32::MAX);
        Self { free: Arc::new(Semaphore::new(units as usize)), units }
    }

    /// An item larger than the whole budget waits for all of it, and so passes alone.
    pub(crate) async fn take(&self, bytes: usize) -> Share {
        let units = u32::try_from(bytes / UNIT + 1).unwrap_or(u32::MAX).min(self.units);
        Share { _permit: self.free.clone().acquire_many_owned(units).await.ok() }
    }
}
