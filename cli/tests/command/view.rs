//! The viewer's server, `info` on volumes, and trials over ranges.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::{Workspace, binary};

struct Viewer {
    process: Child,
    host: String,
    /// With the token.
    path: String,
}

impl Viewer {
    fn start(folder: &Workspace, line: &str) -> Self {
        let mut command = Command::new(binary());
        command.args(format!("view {line} --no-open --json --quiet --backend cpu").split(' '));
        let mut process = command.current_dir(&folder.0).stdout(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = first.parse::<Value>().unwrap()["url"].as_str().unwrap().to_owned();
        let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
        Self { process, host: host.into(), path: format!("/{path}") }
    }

    /// The status and the body. `headers` has at least the host.
    fn request(&self, line: &str, headers: &str, body: &str) -> (u16, Vec<u8>) {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let length = body.len();
        write!(stream, "{line} HTTP/1.1\r\n{headers}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        let start = answer.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4;
        (str::from_utf8(&answer[9..12]).unwrap().parse().unwrap(), answer[start..].into())
    }

    /// The answer's JSON, and its floats.
    fn call(&self, name: &str, parameters: Value, source: Value) -> (Value, Vec<f32>) {
        let request =
            json!({ "id": "only", "name": name, "parameters": parameters, "source": source });
        let (status, body) = self.request(
            &format!("POST {}call", self.path),
            "Host: localhost:1",
            &request.to_string(),
        );
        assert_eq!(status, 200);
        let (length, rest) = body.split_first_chunk().unwrap();
        let (head, data) = rest.split_at(u32::from_le_bytes(*length) as usize);
        (
            serde_json::from_slice(head).unwrap(),
            data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        )
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn scanned() -> Workspace {
    let folder = Workspace::new();
    folder.run("phantom --size 64 --rows 16 -o scan.h5");
    folder
}

#[test]
fn the_viewer_answers_only_its_owner_and_its_own_page() {
    let folder = scanned();
    let mut viewer = Viewer::start(&folder, "scan.h5");
    let (own, path) = (format!("Host: {}", viewer.host), viewer.path.clone());
    assert!(
        viewer.host.starts_with("127.0.0.1:") && Viewer::start(&folder, "scan.h5").path != path
    );
    let guess = format!("/{}/", "0".repeat(32));
    for (line, headers, expected) in [
        (format!("GET {path}"), own.clone(), 200),
        (format!("GET {path}views/tomography/index.js"), "Host: localhost:8000".into(), 200),
        (format!("GET {}", path.trim_end_matches('/')), own.clone(), 303),
        ("GET /".into(), own.clone(), 403),
        ("GET /main.js".into(), own.clone(), 403),
        (format!("POST {guess}call"), own.clone(), 403),
        (format!("GET {path}"), "Host: elsewhere.invalid".into(), 403),
        (format!("GET {path}"), "Host: localhost.elsewhere.invalid".into(), 403),
        (format!("POST {path}call"), format!("{own}\r\nOrigin: http://elsewhere.invalid"), 403),
        (format!("POST {path}call"), format!("{own}\r\nOrigin: http://127.0.0.1:1"), 403),
        (format!("POST {path}call"), format!("{own}\r\nOrigin: null"), 403),
        (format!("GET {path}../scan.h5"), own.clone(), 404),
        (format!("GET {path}scan.h5"), own.clone(), 404),
        (format!("PUT {path}main.js"), own.clone(), 405),
    ] {
        assert_eq!(viewer.request(&line, &headers, "").0, expected, "{line} with {headers}");
    }
    let signal = Command::new("kill").args(["-TERM", &viewer.process.id().to_string()]).status();
    assert!(signal.unwrap().success() && viewer.process.wait().unwrap().success());
}

#[test]
fn a_page_reads_no_other_file_and_replaces_no_input() {
    let folder = scanned();
    std::fs::write(folder.path("angles.txt"), "0 1 2").unwrap();
    let (viewer, before) =
        (Viewer::start(&folder, "scan.h5"), crate::safety::contents(folder.0.path()));
    for source in [
        json!({ "angles": "angles.txt" }),
        json!({ "flat": "scan.h5" }),
        json!({ "shifts": "angles.txt" }),
        json!({ "dataPath": "a" }),
    ] {
        let (answer, _) = viewer.call("openScan", json!([]), source);
        assert!(
            answer["error"].as_str().unwrap().contains("when the viewer is started"),
            "{answer}"
        );
    }
    for parameters in [
        json!([{}, { "output": "scan.h5" }]),
        json!([{ "saveConfig": "a.toml" }, { "output": "v.npy" }]),
    ] {
        assert!(viewer.call("write", parameters, json!({})).0["error"].is_string());
    }
    assert!(crate::safety::contents(folder.0.path()) == before);
}

#[test]
fn the_viewer_gives_and_writes_what_recon_does() {
    let folder = scanned();
    folder.run("recon scan.h5 --filter hann --skip 3 -o expected.npy");
    let expected = folder.load::<f32>("expected.npy");
    let (viewer, options) =
        (Viewer::start(&folder, "scan.h5 --skip 3"), json!({ "filter": "hann" }));
    let (_, slice) = viewer.call("slice", json!([{ "filter": "hann", "row": 5 }]), json!({}));
    assert!(expected.index_axis(ndarray::Axis(0), 5).iter().eq(&slice));
    viewer.call("write", json!([options, { "output": "v.h5" }]), json!({}));
    let (config, _) = viewer.call("config", json!([options]), json!({}));
    std::fs::write(folder.path("saved.toml"), config["result"].as_str().unwrap()).unwrap();
    folder.run("recon scan.h5 --config saved.toml -o repeated.npy");
    assert_eq!(folder.load::<f32>("repeated.npy"), expected);
    let given =
        Viewer::start(&folder, "scan.h5 --config saved.toml").call("given", json!([]), json!({})).0;
    assert_eq!(given["result"]["options"]["filter"], "hann");

    let (_, cut) = Viewer::start(&folder, "v.h5").call(
        "cut",
        json!([{}, { "axis": 2, "place": 30 }]),
        json!({}),
    );
    assert!(expected.index_axis(ndarray::Axis(2), 30).iter().eq(&cut));
    assert!(folder.harmless("view v.h5 --center 3").contains("--center is for a scan"));
}

#[test]
fn info_tells_a_volume_from_a_scan_and_draws_either() {
    let folder = scanned();
    folder.run("recon scan.h5 --pixel-size 0.05 --dtype u8 -o v.zarr");
    folder.run("recon scan.h5 -o v.npy");
    let report = folder.run("info v.zarr -o volume.png");
    assert_eq!(
        [&report["kind"], &report["shape"], &report["voxel_size"]],
        [&json!("volume"), &json!([16, 64, 64]), &json!(0.05)]
    );
    assert!(
        String::from_utf8(folder.start("info v.zarr").stdout)
            .unwrap()
            .contains("voxel size   50 nm")
    );
    assert_eq!(folder.run("info v.npy --as-volume")["kind"], "volume");
    assert_eq!(folder.run("info scan.h5 -o scan.png")["kind"], "scan");
    for name in ["volume.png", "scan.png"] {
        assert!(cubelens::io::Picture::open(folder.path(name)).unwrap().grey().std(0.0) > 20.0);
    }
    assert!(folder.harmless("info scan.h5 -o v.npy").contains(".png"));
}

#[test]
fn of_two_ranges_the_true_centre_and_tilt_are_the_sharpest() {
    let folder = scanned();
    let report = folder.run(
        "recon scan.h5 --try center=29.5..=33.5 --try tilt=-6..=6 --step 2 --step 6 -o trials/",
    );
    let trials = report["trials"].as_array().unwrap();
    let sharpness = |trial: &&Value| trial["sharpness"].as_f64().unwrap();
    let best = trials.iter().max_by(|a, b| sharpness(a).total_cmp(&sharpness(b))).unwrap();
    assert_eq!((trials.len(), &best["output"]), (9, &json!("trials/center_31.5_tilt_0.tif")));
    // Each of the three centres has three rows of slices.
    let sheet = cubelens::io::Picture::open(folder.path("trials/sheet.png")).unwrap();
    assert_eq!(sheet.shape(), [9 * 132 - 4, 3 * 132 - 4]);
    for (flags, cause) in
        [("center=0..1e9", "steps"), ("bin=1 --try bin=2", "twice"), ("bin=1,2 --step 2", "--step")]
    {
        assert!(
            folder.harmless(&format!("recon scan.h5 --try {flags} -o other/")).contains(cause),
            "{flags}"
        );
    }
}
