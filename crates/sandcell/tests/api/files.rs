//! Mounts, and the files that come back.

use std::path::Path;
use std::{fs, io};

use sandcell::{Error, Policy};

use crate::{in_each_mode, open, run, value_of};

#[test]
fn a_mount_can_be_read_and_not_written() {
    in_each_mode(|pool| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.txt"), "mine").unwrap();
        let policy = Policy::builder().mount("data", folder.path()).build().unwrap();
        let mut session = pool.session(&policy, []).unwrap();
        assert_eq!(value_of(&mut session, "open('data/a.txt').read()"), "mine".into());

        let code = "import errno\ntry: open('data/a.txt', 'w')\n\
                    except OSError as e: number = e.errno\n\
                    number in (errno.EROFS, errno.EACCES)";
        assert_eq!(value_of(&mut session, code), true.into());
        assert_eq!(fs::read_to_string(folder.path().join("a.txt")).unwrap(), "mine");
    });
}

#[test]
fn a_missing_mount_is_a_mistake_in_the_policy() {
    in_each_mode(|pool| {
        let folder = tempfile::tempdir().unwrap();
        let policy = Policy::builder().mount("data", folder.path().join("absent")).build().unwrap();
        let error = pool.session(&policy, []).unwrap_err();
        assert!(matches!(&error, Error::Policy(why) if why.contains("absent")), "{error}");
    });
}

#[test]
fn files_outlast_their_session_and_pool() {
    in_each_mode(|pool| {
        let code = "import os; os.mkdir('out/a'); open('out/a/b.txt', 'w').write('hello')";
        let outcome = run(&mut open(pool, []), code);
        pool.close();

        assert_eq!(outcome.files.len(), 1);
        let file = &outcome.files[Path::new("a/b.txt")];
        assert_eq!((file.size(), &*io::read_to_string(file.open()).unwrap()), (5, "hello"));
        let folder = tempfile::tempdir().unwrap();
        file.save(folder.path().join("copy")).unwrap();
        assert_eq!(fs::read(folder.path().join("copy")).unwrap(), b"hello");
    });
}

#[test]
fn a_failed_run_releases_no_files_and_its_changes_are_undone() {
    in_each_mode(|pool| {
        let mut session = open(pool, []);
        value_of(&mut session, "open('out/a', 'w').write('first')");
        assert!(run(&mut session, "open('out/a', 'w').write('second'); 1 / 0").files.is_empty());
        assert_eq!(value_of(&mut session, "open('out/a').read()"), "first".into());
    });
}
