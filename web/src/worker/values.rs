//! Carries values and failures between JavaScript and Rust.

use cubelens::{Complex32, Keywords};
use ndarray::{Array, Array2, ArrayRef, Dimension, Ix3};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use wasm_bindgen::prelude::*;
use web_sys::js_sys::{self, Float32Array, Object, Reflect};

use crate::session::Fields;
use crate::spelling;

/// An error to throw. One named `DeviceError` makes the package open the device afresh.
pub struct Failure(js_sys::Error);

pub type Outcome<T = JsValue> = Result<T, Failure>;

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        Self(js_sys::Error::new(message))
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        message.as_str().into()
    }
}

impl From<cubelens::Error> for Failure {
    fn from(error: cubelens::Error) -> Self {
        let failure = Self::from(spelling::message(&error));
        if matches!(error, cubelens::Error::Device(_)) {
            failure.0.set_name("DeviceError");
        }
        failure
    }
}

impl From<cubelens::io::Error> for Failure {
    fn from(error: cubelens::io::Error) -> Self {
        cubelens::Error::from(error).into()
    }
}

impl From<Failure> for JsValue {
    fn from(failure: Failure) -> Self {
        failure.0.into()
    }
}

/// An argument or a part of one, with what messages call it.
pub struct Value {
    name: String,
    value: JsValue,
}

impl Value {
    pub fn new(name: &str, value: JsValue) -> Self {
        Self { name: name.into(), value }
    }

    pub fn get(&self, key: &str) -> Self {
        let field = self.value.is_object().then(|| Reflect::get(&self.value, &key.into()).ok());
        Self::new(key, field.flatten().unwrap_or_default())
    }

    pub fn is_array(&self) -> bool {
        self.value.is_array()
    }

    fn expected<T>(&self, value: Option<T>, what: &str) -> Outcome<T> {
        value.ok_or_else(|| format!("{} is not {what}", self.name).into())
    }

    /// What `read` makes of a field, unless that is left out.
    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Self) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        let field = self.get(key);
        (!field.value.is_undefined()).then(|| read(&field)).transpose()
    }

    pub fn number(&self) -> Outcome<f64> {
        self.expected(self.value.as_f64(), "a number")
    }

    pub fn count(&self) -> Outcome<usize> {
        let whole = self.value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
        self.expected(whole.map(|number| number as usize), "a whole number from 0 up")
    }

    /// One of the library's own values, such as a kind of filter.
    pub fn parse<T: DeserializeOwned>(&self) -> Outcome<T> {
        let json = serde_wasm_bindgen::from_value::<Json>(self.value.clone()).unwrap_or_default();
        T::deserialize(json).map_err(|problem| format!("invalid {}: {problem}", self.name).into())
    }

    /// The fields of this object, but for those that the caller reads itself.
    fn fields_beside(&self, own: &[&str]) -> Outcome<Fields> {
        let is_absent = self.value.is_undefined() || self.value.is_null();
        let object = if is_absent { Object::new() } else { self.cast("an object")? };
        let keys = Vec::from_iter(Object::keys(&object).iter().filter_map(|key| key.as_string()));
        let field = |key: String| Ok((key.clone(), self.get(&key).json()?));
        keys.into_iter().filter(|key| !own.contains(&key.as_str())).map(field).collect()
    }

    pub fn fields(&self) -> Outcome<Fields> {
        self.fields_beside(&[])
    }

    pub fn keywords(&self, own: &[&str]) -> Outcome<Keywords> {
        Ok(Keywords::from_iter(self.fields_beside(own)?).beside(own.iter().copied()))
    }

    /// The library's options, which must have each of this object's fields but the caller's `own`.
    pub fn options<T: Default + PartialEq + Serialize + DeserializeOwned>(
        &self,
        own: &[&str],
    ) -> Outcome<T> {
        Ok(self.keywords(own)?.read()?)
    }

    /// JSON has no NaN, and would take it for an option that is left out.
    fn json(&self) -> Outcome<Json> {
        if let Some(number) = self.value.as_f64() {
            self.expected(number.is_finite().then_some(()), "a finite number")?;
        }
        self.expected(
            serde_wasm_bindgen::from_value(self.value.clone()).ok(),
            "a number, a word or a list",
        )
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Outcome<T> {
        let word = self.value.as_string();
        let names = Vec::from_iter(choices.iter().map(|choice| choice.0));
        let chosen = choices.iter().find(|choice| Some(choice.0) == word.as_deref());
        self.expected(chosen.map(|choice| choice.1), &format!("one of {}", names.join(", ")))
    }

    pub fn cast<T: JsCast>(&self, what: &str) -> Outcome<T> {
        self.expected(self.value.clone().dyn_into().ok(), what)
    }

    pub fn list<T>(&self, read: impl Fn(&Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        let name = format!("an element of {}", self.name);
        self.cast::<js_sys::Array>("an array")?
            .iter()
            .map(|element| read(&Self::new(&name, element)))
            .collect()
    }

    pub fn grid<D: Dimension>(&self) -> Outcome<Array<f32, D>> {
        let data = self.get("data").cast::<Float32Array>("a Float32Array")?;
        let shape = self.get("shape").list(Self::count)?;
        let mut values = Vec::new();
        values
            .try_reserve_exact(data.length() as usize)
            .map_err(|_| format!("there is no memory for {shape:?}"))?;
        values.resize(data.length() as usize, 0.0);
        data.copy_to(&mut values);
        let array =
            Array::from_shape_vec(&shape[..], values).and_then(|array| array.into_dimensionality());
        self.expected(
            array.ok(),
            &format!("a grid for this call: {} values of shape {shape:?}", data.length()),
        )
    }

    pub fn complex_grid(&self) -> Outcome<Array2<Complex32>> {
        let parts =
            self.expected(Some(self.grid::<Ix3>()?).filter(|parts| parts.dim().2 == 2), "complex")?;
        Ok(parts.map_axis(ndarray::Axis(2), |parts| Complex32::new(parts[0], parts[1])))
    }
}

/// The object, with one more field.
pub fn set(object: JsValue, key: &str, value: JsValue) -> JsValue {
    Reflect::set(&object, &key.into(), &value).expect("a plain object takes any field");
    object
}

pub fn plain(value: &Json) -> JsValue {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).expect("it is JSON")
}

pub fn warnings(all: &[cubelens::Warning]) -> JsValue {
    plain(&spelling::warnings(all))
}

pub fn object<const N: usize>(fields: [(&str, JsValue); N]) -> JsValue {
    fields.into_iter().fold(Object::new().into(), |object, (key, value)| set(object, key, value))
}

pub fn list<T: Into<JsValue>>(values: impl IntoIterator<Item = T>) -> JsValue {
    values.into_iter().map(Into::<JsValue>::into).collect::<js_sys::Array>().into()
}

pub fn floats<D: Dimension>(values: &ArrayRef<f32, D>) -> JsValue {
    Float32Array::from(values.as_standard_layout().as_slice().expect("the layout is standard"))
        .into()
}

pub fn grid<D: Dimension>(values: &ArrayRef<f32, D>) -> JsValue {
    object([("data", floats(values)), ("shape", list(values.shape().iter().copied()))])
}

pub fn complex_grid(values: &Array2<Complex32>) -> JsValue {
    let part = |(row, column, part): (usize, usize, usize)| {
        [values[(row, column)].re, values[(row, column)].im][part]
    };
    grid(&Array::from_shape_fn((values.nrows(), values.ncols(), 2), part))
}
