//! Guards the image decoders against headers that state more pixels than fit in memory.

/// Fails if `bytes` cannot be allocated. A decoder takes a header's size on trust, and would abort the process.
pub fn check_allocation(bytes: usize) -> anyhow::Result<()> {
    let has_room = std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
    anyhow::ensure!(has_room, "its header states a frame of {} MiB, which does not fit in memory", bytes >> 20);
    Ok(())
}
