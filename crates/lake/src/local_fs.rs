//! Atomic, durable writes for a lake in a local folder. `object_store` does not sync a local file, so a power cut could
//! leave an empty manifest.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

/// Writes and syncs a temporary file in the folder of `path`, and returns the file and that folder.
fn write_beside<'a>(path: &'a Path, bytes: &[u8]) -> std::io::Result<(NamedTempFile, &'a Path)> {
    let folder = path.parent().expect("a lake's files are in its folder");
    create_folder_synced(folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok((file, folder))
}

/// Writes the file at `path`, over any that is there.
pub fn replace_synced(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let (file, folder) = write_beside(path, bytes)?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Writes the file at `path` only if it is absent, and returns whether this call created it.
pub fn create_synced(path: &Path, bytes: &[u8]) -> std::io::Result<bool> {
    let (file, folder) = write_beside(path, bytes)?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.error),
        Ok(_) => File::open(folder)?.sync_all().map(|()| true),
    }
}

/// Creates a folder and its missing parents, and syncs the entry of each new one.
pub fn create_folder_synced(folder: &Path) -> std::io::Result<()> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    std::fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
