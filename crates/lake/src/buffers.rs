//! Reads large files into buffers that are used again. A new buffer costs as much in page faults as decoding its frames
//! does, and the allocator would keep many more of them resident.

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{GetResult, GetResultPayload};
use std::io::{self, Read};
use std::sync::{Arc, Mutex, Weak};

/// The allocator is as good for a smaller file.
const MIN_BYTES: usize = 4 << 20;
/// A larger buffer is not kept, since few segments need one.
const MAX_BYTES: usize = 64 << 20;
/// A pool keeps at most this many buffers that are not in use.
const MAX_IDLE: usize = 4;

/// The buffers that are not in use, with the most recently used last.
type Idle = Mutex<Vec<Vec<u8>>>;

/// A store's buffers. Those in use own the idle ones, so a store that is not being read holds none.
#[derive(Debug, Default)]
pub struct BufferPool(Mutex<Weak<Idle>>);

/// A buffer that goes back to its pool when it is dropped.
struct Lent {
    bytes: Vec<u8>,
    idle: Arc<Idle>,
}

impl BufferPool {
    /// Reads the body of a reply to a request for a whole file.
    pub async fn read(&self, reply: GetResult) -> object_store::Result<Bytes> {
        let length = reply.meta.size as usize;
        if length < MIN_BYTES {
            return reply.bytes().await;
        }
        let mut buffer = self.lend(length);
        match reply.payload {
            GetResultPayload::File(mut file, _) => {
                let read = move || file.read_to_end(&mut buffer.bytes).map(|_| Bytes::from_owner(buffer));
                let failure = |error: io::Error| object_store::Error::Generic { store: "folder", source: error.into() };
                tokio::task::spawn_blocking(read).await?.map_err(failure)
            }
            GetResultPayload::Stream(mut chunks) => {
                while let Some(chunk) = chunks.try_next().await? {
                    buffer.bytes.extend_from_slice(&chunk);
                }
                Ok(Bytes::from_owner(buffer))
            }
        }
    }

    /// An empty buffer with room for this many bytes.
    fn lend(&self, length: usize) -> Lent {
        let mut shared = self.0.lock().expect("nothing panics under this lock");
        let idle = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&idle);
        let last = idle.lock().expect("nothing panics under this lock").pop();
        // The next file may be a little longer, and memory that is never written is not resident.
        let new = || Vec::with_capacity(length + length / 4);
        let mut bytes = last.filter(|last| last.capacity() >= length).unwrap_or_else(new);
        bytes.clear();
        Lent { bytes, idle }
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let mut idle = self.idle.lock().expect("nothing panics under this lock");
        if idle.len() < MAX_IDLE && self.bytes.capacity() <= MAX_BYTES {
            idle.push(std::mem::take(&mut self.bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use object_store::local::LocalFileSystem;
    use object_store::memory::InMemory;
    use object_store::{ObjectStore, ObjectStoreExt};

    #[tokio::test]
    async fn a_buffer_is_used_again_only_once_its_bytes_are_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let local = LocalFileSystem::new_with_prefix(folder.path()).unwrap();
        for objects in [&local as &dyn ObjectStore, &InMemory::new()] {
            let pool = BufferPool::default();
            let read = async |byte: u8, length: usize| {
                objects.put(&"file".into(), vec![byte; length].into()).await.unwrap();
                let bytes = pool.read(objects.get(&"file".into()).await.unwrap()).await.unwrap();
                assert!(bytes == vec![byte; length]);
                bytes
            };
            let first = read(1, MIN_BYTES + 9).await;
            let address = first.as_ptr();
            let second = read(2, MIN_BYTES).await;
            assert_ne!(second.as_ptr(), address);
            drop(first);
            assert_eq!(read(3, MIN_BYTES + 1).await.as_ptr(), address);
            read(4, 2 * MIN_BYTES).await;
            assert!(second == vec![2; MIN_BYTES]);
            drop(second);
            assert!(pool.0.lock().unwrap().upgrade().is_none());
        }
    }
}
