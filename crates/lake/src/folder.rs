//! Files in a local folder that outlast a power cut.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// `object_store` does not sync a local file, so a power cut could leave an empty manifest.
pub fn create_synced(path: &Path, bytes: &[u8]) -> std::io::Result<bool> {
    let folder = path.parent().expect("a lake's files are in its folder");
    create_folder_synced(folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.error),
        Ok(_) => File::open(folder)?.sync_all().map(|()| true),
    }
}

pub fn create_folder_synced(folder: &Path) -> std::io::Result<()> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    std::fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
