// Frame-sized buffers come and go all the time. The system allocator would map each one afresh.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    // SAFETY: no other thread exists yet.
    unsafe {
        std::env::set_var(framelake_infer::library::NO_TELEMETRY, "1");
        std::env::set_var(framelake_infer::device::TF32, "0");
    }
    framelake::cli::main()
}
