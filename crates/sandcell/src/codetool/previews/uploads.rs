//! What the context shows of a session's uploads.
//!
//! They lie in the pool's spool, where they have no paths. So those that can be previewed are
//! copied to a folder for as long as a cell needs to read them, as it reads a mount.

use std::sync::Weak;
use std::{fs, io};

use parking_lot::Mutex;
use sandcell_backend::CancelCheck;
use sandcell_backend::files::{Extent, UPLOADS, Uploads};

use super::{Previews, files, fitting, reading};
use crate::{Policy, Pool};

/// The previews of the uploads that sessions and warm conversations still have.
#[derive(Debug, Default)]
pub(super) struct UploadPreviews(Mutex<Vec<Previewed>>);

#[derive(Debug)]
struct Previewed {
    /// An upload never changes, so it is known by its name and its address.
    uploads: Vec<(String, Weak<Extent>)>,
    text: String,
}

impl UploadPreviews {
    fn find(&self, uploads: &[(String, Weak<Extent>)]) -> Option<String> {
        let mut all = self.0.lock();
        all.retain(|it| it.uploads.iter().all(|(_, file)| file.strong_count() > 0));
        let are_same = |it: &&Previewed| {
            it.uploads.len() == uploads.len()
                && it.uploads.iter().zip(uploads).all(|(a, b)| a.0 == b.0 && a.1.ptr_eq(&b.1))
        };
        all.iter().find(are_same).map(|it| it.text.clone())
    }
}

/// As [`previews`](super::previews), for uploads. `policy` gives the limits.
pub(crate) fn of_uploads(
    pool: &Pool,
    policy: &Policy,
    uploads: &Uploads,
    keep_waiting: Option<CancelCheck<'_>>,
) -> Previews {
    let nothing = |is_current| Previews { text: String::new(), is_current };
    if uploads.is_empty() || pool.check_owner().is_err() {
        return nothing(true);
    }
    let known: Vec<_> = uploads.iter().map(|(name, it)| (name.clone(), it.downgrade())).collect();
    if let Some(text) = pool.previews().of_uploads().find(&known) {
        return Previews { text, is_current: true };
    }
    let Some(keep_waiting) = keep_waiting else { return nothing(false) };
    let Some(text) = read(pool, policy, uploads, keep_waiting) else { return nothing(true) };
    pool.previews().of_uploads().0.lock().push(Previewed { uploads: known, text: text.clone() });
    Previews { text, is_current: true }
}

/// `None` if there was no cell to be had, or no room for the copies.
fn read(
    pool: &Pool,
    policy: &Policy,
    uploads: &Uploads,
    keep_waiting: CancelCheck<'_>,
) -> Option<String> {
    let folder = tempfile::Builder::new().prefix("sandcell-uploads-").tempdir().ok()?;
    let readable: Vec<_> = uploads.iter().filter(|it| files::suffix_of(it.0).is_some()).collect();
    let (copied, others) = readable.split_at(readable.len().min(files::MAX_FILES));
    for (name, file) in copied {
        io::copy(&mut file.open(), &mut fs::File::create(folder.path().join(name)).ok()?).ok()?;
    }
    let mounted = Policy::builder().mount(UPLOADS, folder.path()).limits(*policy.limits());
    let policy = reading::policy(&mounted.build().ok()?)?;
    let (found, _) = files::find(policy.mounts());
    let found: Vec<_> = found.iter().collect();
    if found.is_empty() {
        return Some(String::new());
    }
    let previews = reading::read(pool, &policy, &found, found.len(), keep_waiting);
    let is_whole = previews.len() == found.len();
    let shown: Vec<_> = found.into_iter().zip(&previews).collect();
    is_whole.then(|| fitting::fit(&shown, others.len()))
}
