//! Answers the page's calls in a native process, whatever carries them there.
//!
//! A request is JSON. An answer is the length of its JSON in four bytes, that JSON, and then any floats or bytes, all
//! little-endian. `page/remote.js` is the other end.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cubelens::io::{Scan, Volume};
use cubelens::tomography::{
    Angles, PipelineOptions, Preview, ReconOptions, Reference, SourceOptions, StorageOptions,
    VolumePreview, reconstruct,
};
use cubelens::{Error, Job, Keywords, Observer, Result};
use ndarray::ArcArray2;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::session::{self, Answer, Fields, Session, Subject};
use crate::spelling;

/// The options of a scan's source that a page may set, as long as they name no file.
const OPEN_TO_PAGES: [&str; 5] = ["angles", "radians", "flat", "dark", "skip"];

/// What the owner has started the viewer with.
#[derive(Clone, Debug, Default)]
pub struct Given {
    /// The file or the folder, as a command would name it.
    pub input: Option<PathBuf>,
    /// The file of settings that the rest may have come from.
    pub config: Option<PathBuf>,
    /// How the scan is opened.
    pub source: SourceOptions,
    /// What the form starts with.
    pub options: PipelineOptions,
    /// How a volume is written.
    pub storage: StorageOptions,
}

#[derive(Deserialize)]
struct Request {
    /// It names the call to `cancel`.
    id: String,
    name: String,
    #[serde(default)]
    parameters: Vec<Option<Fields>>,
    /// What the page has opened the scan with. Each call says so, since several pages may be open.
    #[serde(default)]
    source: Fields,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Target {
    output: PathBuf,
}

/// What the call that is running shares with those that ask about it.
#[derive(Default)]
struct Status {
    running: String,
    cancelled: Option<String>,
    is_closed: bool,
    progress: Value,
}

#[derive(Clone, Default)]
struct Watch(Arc<Mutex<Status>>);

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Observer for Watch {
    fn progress(&self, unit: &'static str, done: usize, total: usize) -> ControlFlow<()> {
        let mut status = lock(&self.0);
        status.progress = json!({ "stage": unit, "done": done, "total": total });
        match status.is_closed || status.cancelled.as_ref() == Some(&status.running) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }
}

enum Stored {
    /// Before any options are applied.
    Scan(Box<Scan>),
    Volume(Volume),
}

/// The page's options of the source, and the session that they have opened.
type Opened = Option<(Fields, Session)>;

/// One scan or volume on one device, for any number of pages. It runs their calls one at a time.
pub struct Remote {
    job: Job,
    stored: Stored,
    given: Given,
    watch: Watch,
    opened: Mutex<Opened>,
}

/// The floats or bytes that end an answer. A slice is sent from where it is kept, since a copy would take
/// longer than it took to make.
pub enum Payload {
    /// In the standard layout.
    Floats(ArcArray2<f32>),
    /// Those of a file, or none.
    Bytes(Vec<u8>),
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Floats(plane) => bytemuck::cast_slice(plane.as_slice().unwrap_or_default()),
            Self::Bytes(bytes) => bytes,
        }
    }
}

fn encode(answer: Result<Answer, String>) -> (Vec<u8>, Payload) {
    let (head, payload) = match answer {
        Err(message) => (json!({ "error": message }), Payload::Bytes(Vec::new())),
        Ok(Answer::Fields(fields)) => (json!({ "result": fields }), Payload::Bytes(Vec::new())),
        Ok(Answer::Bytes(bytes)) => (json!({ "hasBytes": true }), Payload::Bytes(bytes)),
        Ok(Answer::Grid(mut plane, fields)) => {
            if !plane.is_standard_layout() {
                plane = plane.as_standard_layout().into_owned().into();
            }
            (json!({ "result": fields, "shape": plane.shape() }), Payload::Floats(plane))
        }
    };
    // Floats must begin at a multiple of four bytes.
    let mut head = head.to_string().into_bytes();
    head.resize(head.len().next_multiple_of(4), b' ');
    ([&(head.len() as u32).to_le_bytes()[..], &head].concat(), payload)
}

impl Remote {
    fn new(job: &Job, stored: Stored, given: Given) -> Result<Self> {
        job.device()?;
        let watch = Watch::default();
        let remote = Self {
            job: job.fork().with_observer(watch.clone()),
            stored,
            given,
            watch,
            opened: Mutex::default(),
        };
        remote.session(&mut lock(&remote.opened), Fields::new())?;
        Ok(remote)
    }

    /// For a scan as its file has it, to which the given options of the source are still to be applied.
    pub fn of_scan(job: &Job, scan: Scan, given: Given) -> Result<Self> {
        Self::new(job, Stored::Scan(scan.into()), given)
    }

    /// For a volume, which takes no options.
    pub fn of_volume(job: &Job, volume: Volume, given: Given) -> Result<Self> {
        let changes = [
            Keywords::changes(&given.source)?,
            Keywords::changes(&given.options)?,
            Keywords::changes(&given.storage)?,
        ];
        if let Some(name) = changes.iter().flat_map(Fields::keys).next() {
            let (path, name) = (volume.path().display(), name.replace('_', "-"));
            return Err(Error::Input(format!("{path} is a volume, and `{name}` is for a scan")));
        }
        Self::new(job, Stored::Volume(volume), given)
    }

    /// The owner's options of the source, with a page's over them.
    fn source(&self, of_page: Fields) -> Result<SourceOptions> {
        let own: SourceOptions = Keywords::from_iter(of_page.clone()).read()?;
        let names_file = matches!(own.angles, Some(Angles::File(_)))
            || own.flat.iter().chain(&own.dark).any(|it| !matches!(it, Reference::Level(_)));
        if names_file || of_page.keys().any(|key| !OPEN_TO_PAGES.contains(&key.as_str())) {
            let problem = "here the angles are a range such as 0..180, and a flat or a dark is a number; files and datasets are named when the viewer is started";
            return Err(Error::Input(problem.into()));
        }
        Keywords::from_iter(of_page).take_onto(self.given.source.clone())
    }

    fn session<'a>(&self, opened: &'a mut Opened, source: Fields) -> Result<&'a mut Session> {
        opened.take_if(|(known, _)| *known != source);
        if let Some((_, session)) = opened {
            return Ok(session);
        }
        let subject = match &self.stored {
            Stored::Volume(volume) => Subject::Volume(VolumePreview::new(volume.clone())),
            Stored::Scan(stored) => {
                let mut scan = self.source(source.clone())?.apply(Scan::clone(stored))?;
                // A scan from Python has had some options applied already.
                scan.opened_with =
                    stored.opened_with.clone().into_iter().chain(scan.opened_with).collect();
                Subject::Scan(Preview::keeping_frames(scan).into())
            }
        };
        Ok(&mut opened.insert((source, Session::new(subject))).1)
    }

    /// What a page starts from.
    fn describe(&self) -> Result<Value> {
        let Given { input, config, source, options, storage } = &self.given;
        let (volume, mut source) = match &self.stored {
            Stored::Volume(volume) => {
                (Some(session::describe_volume(volume.info())), Fields::new())
            }
            Stored::Scan(scan) => (
                None,
                scan.opened_with.clone().into_iter().chain(Keywords::changes(source)?).collect(),
            ),
        };
        source.extend(config.as_ref().map(|path| ("config".into(), json!(path.to_string_lossy()))));
        Ok(json!({
            "input": input.as_ref().map(|path| path.to_string_lossy()),
            "volume": volume,
            "source": spelling::options(source),
            "options": spelling::options(Keywords::changes(options)?),
            "storage": spelling::options(Keywords::changes(storage)?),
        }))
    }

    fn run(
        &self,
        opened: &mut Opened,
        Request { name, parameters, source, .. }: Request,
    ) -> Result<Answer> {
        let mut parameters = parameters.into_iter().map(Option::unwrap_or_default);
        let [options, own] = [0; 2].map(|_| parameters.next().unwrap_or_default());
        let job = self.job.fork();
        job.progress("calls", 0, 1)?;
        lock(&self.watch.0).progress = Value::Null;
        let session = self.session(opened, source.clone())?;
        match name.as_str() {
            "openScan" => Ok(Answer::Fields(match self.stored {
                Stored::Volume(_) => json!({}),
                Stored::Scan(_) => {
                    let scan = session.scan(Fields::new())?.0.scan();
                    session::describe(scan, self.given.input.as_deref(), &self.source(source)?, &[])
                }
            })),
            "write" => {
                let (Target { output }, (preview, pipeline)) =
                    (Keywords::from_iter(own).read()?, session.scan(options)?);
                let options = ReconOptions {
                    pipeline,
                    storage: self.given.storage.clone(),
                    ..ReconOptions::default()
                };
                let report = reconstruct(&job, preview.scan().clone(), &options, &output)?;
                let place = std::path::absolute(&output).unwrap_or(output);
                let warnings = spelling::warnings(&job.warnings());
                Ok(Answer::Fields(
                    json!({ "output": place.to_string_lossy(), "shape": report.shape, "warnings": warnings }),
                ))
            }
            name => pollster::block_on(session.call(&job, name, [options, own])),
        }
    }

    fn dispatch(&self, request: Request) -> Result<Answer> {
        let fields = match request.name.as_str() {
            "device" => spelling::device(self.job.device()?),
            "given" => self.describe()?,
            "progress" => {
                let status = lock(&self.watch.0);
                if status.running == request.id { status.progress.clone() } else { Value::Null }
            }
            "cancel" => {
                lock(&self.watch.0).cancelled = Some(request.id);
                Value::Null
            }
            _ => {
                let mut opened = lock(&self.opened);
                lock(&self.watch.0).running.clone_from(&request.id);
                return self.run(&mut opened, request);
            }
        };
        Ok(Answer::Fields(fields))
    }

    /// Waits for any call that is running, unless this one only asks about that or cancels it. The answer comes in two parts.
    pub fn answer(&self, request: &[u8]) -> (Vec<u8>, Payload) {
        let attempt = || {
            let request = serde_json::from_slice(request)
                .map_err(|cause| format!("the request is malformed: {cause}"))?;
            self.dispatch(request).map_err(|error| spelling::message(&error))
        };
        encode(catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|_| {
            *lock(&self.opened) = None;
            Err("a fault in cubelens has ended this call".into())
        }))
    }

    /// Stops any call that is running, waits for it, and frees the device's memory. Later calls fail.
    pub fn close(&self) {
        lock(&self.watch.0).is_closed = true;
        *lock(&self.opened) = None;
    }
}
