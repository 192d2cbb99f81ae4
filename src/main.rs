// Frame-sized buffers come and go all the time. The system allocator would map each one afresh.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    for variable in framelake_infer::REQUIRED_VARIABLES {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var(variable.name, variable.value) };
    }
    framelake::cli::main()
}
