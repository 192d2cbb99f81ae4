//! A few things that many threads take turns with.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};

pub struct Pool<T> {
    free: Mutex<VecDeque<T>>,
    freed: Condvar,
    size: usize,
}

struct Loan<'a, T>(&'a Pool<T>, Option<T>);

impl<T> Pool<T> {
    pub fn new(things: Vec<T>) -> Self {
        Self { size: things.len(), free: Mutex::new(things.into()), freed: Condvar::new() }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Waits for the one that has been free for longest.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let free = self.free.lock().and_then(|free| self.freed.wait_while(free, |free| free.is_empty()));
        let mut loan = Loan(self, free.expect("nothing panics under this lock").pop_front());
        work(loan.1.as_mut().expect("one was free"))
    }
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        self.0.free.lock().expect("nothing panics under this lock").extend(self.1.take());
        self.0.freed.notify_one();
    }
}
