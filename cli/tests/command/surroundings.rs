//! A full disk, a closed pipe, a kernel cache that is shared or damaged, and a driver's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cubelens::Backend;
use cubelens_tests::environment::backends;

use crate::{Workspace, binary};

#[test]
fn a_write_that_fails_is_named_and_leaves_the_older_output() {
    let folder = Workspace::new();
    folder.run("phantom -o scan.npy --size 200");
    let commands = ["recon scan.npy --center 99.5", "blur scan.npy --sigma 1"];
    let outputs = ["old.npy", "old.tif", "old.png"];
    let lines = commands.into_iter().flat_map(|command| outputs.map(|output| (command, output)));
    for (command, output) in
        lines.chain([(commands[0], "old.h5"), ("sift scan.npy --contrast 0.0001", "old.npz")])
    {
        fs::write(folder.path(output), "older").unwrap();
        // No file may grow past one block.
        let line = format!("ulimit -f 1; exec \"$0\" {command} -qo {output} --backend cpu");
        let mut shell = Command::new("sh");
        let result =
            shell.args(["-c", &line]).arg(binary()).current_dir(&folder.0).output().unwrap();
        let stderr = String::from_utf8(result.stderr).unwrap();
        assert_eq!(result.status.code(), Some(1), "{line}: {stderr}");
        assert!(stderr.contains(&format!("error: {output}: ")), "{line}: {stderr}");
        assert_eq!(fs::read(folder.path(output)).unwrap(), b"older");
        fs::remove_file(folder.path(output)).unwrap();
        assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1, "{line} left a file");
    }
}

#[test]
fn closed_pipes_stop_nothing() {
    let folder = Workspace::new();
    for line in [
        "devices",
        "phantom -o a.npy --size 32 --json",
        "recon a.npy -o b.npy --json",
        "completions zsh",
    ] {
        let closed = || std::io::pipe().unwrap().1;
        let mut command = Command::new(binary());
        command.args(line.split(' ')).args(["--backend", "cpu"]).current_dir(&folder.0);
        assert!(command.stdout(closed()).stderr(closed()).status().unwrap().success(), "{line}");
    }
    assert_eq!(folder.load::<f32>("b.npy").shape(), [32, 32]);
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

#[test]
fn a_shared_damaged_or_unusable_kernel_cache_changes_no_result() {
    if !backends().contains(&Backend::Cuda) {
        return;
    }
    let folder = Workspace::new();
    folder.run("phantom -o a.npy --size 32");
    let results = |cache: &str, processes: usize| -> Vec<_> {
        let start = |number| {
            let line = format!("edges a.npy --sigma 1 -qo {number}.npy --backend cuda");
            let mut command = Command::new(binary());
            command.args(line.split(' ')).env("CUBELENS_CACHE", cache).current_dir(&folder.0);
            (number, command.stderr(Stdio::piped()).spawn().unwrap())
        };
        let finish = |(number, child): (usize, std::process::Child)| {
            let output = child.wait_with_output().unwrap();
            assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
            folder.load::<f32>(&format!("{number}.npy"))
        };
        (0..processes).map(start).collect::<Vec<_>>().into_iter().map(finish).collect()
    };
    // A file cannot hold a cache.
    let expected = results("a.npy", 1).remove(0);
    assert!(results("cache", 3).iter().all(|result| *result == expected));

    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 3),
        |bytes| bytes.iter_mut().skip(7).step_by(16).for_each(|byte| *byte ^= 1),
        |bytes| bytes.fill(0xff),
    ];
    for damage in damages {
        assert_eq!(results("cache", 1)[0], expected);
        let files = files_below(&folder.path("cache"));
        assert!(files.iter().any(|file| file.extension().is_some_and(|end| end == "kernel")));
        for path in files {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert!(results("cache", 2).iter().all(|result| *result == expected));
    }
}

#[test]
fn every_run_gives_the_driver_the_same_shaders() {
    if !backends().contains(&Backend::Wgpu) {
        return;
    }
    let folder = Workspace::new();
    folder.run("phantom -o a.npy --size 32");
    let [first, second] = ["first", "second"].map(|name| {
        let shaders = folder.path(name);
        fs::create_dir(&shaders).unwrap();
        let mut command = Command::new(binary());
        command.args("recon a.npy -qo b.npy --backend wgpu".split(' ')).current_dir(&folder.0);
        assert!(command.env("CUBELENS_SHADERS", &shaders).status().unwrap().success());
        let files = shaders.read_dir().unwrap().map(|file| file.unwrap().path());
        std::collections::BTreeSet::from_iter(files.map(|path| fs::read_to_string(path).unwrap()))
    });
    assert!(first.len() >= 3 && first == second);
}
