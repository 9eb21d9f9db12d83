//! Runs a sentence-embedding model in the daemon. It is an ONNX file with a `tokenizer.json`, laid out
//! as on Hugging Face. A text's vector is the mean of its tokens' vectors.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use memhold_model::Sha256;
use memhold_model::markdown::one_line;
use memhold_search::{Embedder, Purpose};
use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};

use crate::hub;

const TOKENIZER: &str = "tokenizer.json";
/// The first of these that a model has is used.
const WEIGHTS: [&str; 4] =
    ["onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx"];
/// A piece has fewer tokens than this in most scripts. The rest of a long query is left out.
const TOKENS: usize = 192;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub enum Source {
    Folder(PathBuf),
    /// The model with this name on Hugging Face is downloaded into the folder.
    Hub {
        name: String,
        folder: PathBuf,
    },
}

struct Loaded {
    model: Model,
    tokenizer: Tokenizer,
    name: String,
}

pub struct Local {
    source: Source,
    loaded: OnceLock<Loaded>,
}

impl Local {
    pub const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";

    pub fn new(source: Source) -> Self {
        Self { source, loaded: OnceLock::new() }
    }
}

/// One thread keeps the model from taking every core. It has the priority of the thread that starts it.
fn one_thread() -> RunOptions {
    RunOptions::default().with_thread_pool(Some(Arc::new(ThreadPool::with_num_threads(1))))
}

/// A model's files are the operator's input, and the libraries may panic on one that is odd.
fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("it crashed".into()));
    outcome.map_err(|why| one_line(&why.to_string(), 300))
}

impl Loaded {
    fn from(folder: &Path) -> Result<Self, Failure> {
        let weights = WEIGHTS.iter().map(|file| folder.join(file)).find(|file| file.is_file());
        let weights = fs::read(weights.ok_or("it has no model.onnx or onnx/model.onnx")?)?;
        let words =
            fs::read(folder.join(TOKENIZER)).map_err(|why| format!("{TOKENIZER}: {why}"))?;
        let name = Sha256::of_parts(&[&weights, &words]).to_string();
        let model = ModelOptions::with_all_ops().prepack_weights(true).load(weights)?;
        let loaded = Self { model, tokenizer: tokenizers::from_bytes(words)?, name };
        loaded.embed("test", one_thread())?;
        Ok(loaded)
    }

    fn embed(&self, text: &str, options: RunOptions) -> Result<Vec<f32>, Failure> {
        let mut encoding = EncodeOptions::default();
        encoding.padding = Override::Off;
        encoding.truncation = Override::With(TruncationParams::new(TOKENS));
        let encoded = self.tokenizer.encode(text, &encoding).wait()?;
        let ids: Vec<_> = encoded.iter().flat_map(|it| it.ids()).map(|id| *id as i32).collect();
        let count = ids.len();
        let mut inputs = Vec::new();
        let given = [
            ("input_ids", ids),
            ("attention_mask", vec![1; count]),
            ("token_type_ids", vec![0; count]),
        ];
        for (name, numbers) in given {
            // Not every model takes all three.
            if let Some(input) = self.model.find_node(name) {
                inputs.push((input, Value::from_shape([1, count], numbers)?.into()));
            }
        }
        let output = self.model.output_ids().first().ok_or("it has no output")?;
        let [tokens] = self.model.run_n(inputs, [*output], Some(options))?;
        let ([_, _, dimensions], numbers) = tokens.into_shape_vec::<f32, 3>()?;
        // Only the direction counts, so the sum does for the mean.
        Ok((0..dimensions).map(|at| numbers[at..].iter().step_by(dimensions).sum()).collect())
    }
}

impl Embedder for Local {
    fn prepare(&self) -> Result<String, String> {
        let folder = match &self.source {
            Source::Folder(folder) => folder,
            Source::Hub { name, folder } => {
                hub::fetch_one_of(name, &[TOKENIZER], folder)?;
                hub::fetch_one_of(name, &WEIGHTS, folder)?;
                folder
            }
        };
        let loaded = guarded(|| Loaded::from(folder));
        let loaded = loaded
            .map_err(|why| format!("the model in {} cannot be used: {why}", folder.display()))?;
        Ok(self.loaded.get_or_init(|| loaded).name.clone())
    }

    fn embed(&self, texts: &[&str], _: Purpose) -> Result<Vec<Vec<f32>>, String> {
        let (loaded, options) = (self.loaded.get().ok_or("the model is not loaded")?, one_thread());
        // Texts go one by one, so that none is padded, and none's vector depends on the others.
        let vectors =
            guarded(|| texts.iter().map(|text| loaded.embed(text, options.clone())).collect());
        vectors.map_err(|why| format!("the model failed: {why}"))
    }
}
