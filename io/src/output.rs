//! Output files that appear whole or not at all.

use std::ffi::OsString;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::{At, Problem};
use crate::{Error, Result};

const SUFFIX: &str = ".partial";

/// The destination of a [`Pending`] file, if this is the path of one.
pub(crate) fn unfinished(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(SUFFIX)?;
    Some(path.with_file_name(name.rsplit_once('.')?.0))
}

/// A hidden file beside its destination. Unless it is committed, dropping it removes it.
pub(crate) struct Pending {
    pub destination: PathBuf,
    pub temporary: TempPath,
}

impl Pending {
    pub fn create(destination: &Path) -> Result<(Self, File)> {
        if destination.is_dir() {
            return Err(Error::new(destination, "it is a folder"));
        }
        let folder = destination.parent().filter(|it| !it.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        if !folder.is_dir() {
            return Err(Error::new(
                destination,
                format!("there is no folder {}", folder.display()),
            ));
        }
        let mut prefix = OsString::from(".");
        prefix.push(destination.file_name().unwrap_or_default());
        prefix.push(".");
        // Made here to have a plain file's permissions, instead of a temporary file's private ones.
        let create =
            |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
        let file = tempfile::Builder::new().prefix(&prefix).suffix(SUFFIX).make_in(folder, create);
        let (file, temporary) = file.at(destination)?.into_parts();
        Ok((Self { destination: destination.into(), temporary }, file))
    }

    /// Gives the file its name, in place of any older one.
    pub fn commit(self) -> Result<()> {
        self.temporary.persist(&self.destination).map_err(|it| it.error).at(&self.destination)
    }
}

/// Has `fill` write a whole file, which then takes its name.
pub(crate) fn write_whole(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> Result<(), Problem>,
) -> Result<()> {
    let (pending, file) = Pending::create(path)?;
    let mut file = BufWriter::new(file);
    fill(&mut file).at(path)?;
    file.into_inner().at(path)?;
    pending.commit()
}
