//! `tsvector` and `tsquery`.

use tarn_search::{Query, Vector};

use super::{Codec, Input};
use crate::env::Env;
use crate::error::Result;
use crate::ty::Type;
use crate::value::Value;

pub(super) struct VectorCodec;

impl Codec for VectorCodec {
    fn parse(&self, _: Type, text: &str, _: &dyn Env) -> Result<Value> {
        Value::tsvector(Vector::parse(text)?)
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend(value.as_tsvector()?.to_string().bytes());
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        Value::tsvector(Vector::receive(input.rest(), |bytes| receive_lexeme(bytes, env))?)
    }

    fn send(&self, _: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        value.as_tsvector()?.send(out, |lexeme, out| send_lexeme(lexeme, env, out))
    }
}

pub(super) struct QueryCodec;

impl Codec for QueryCodec {
    fn parse(&self, _: Type, text: &str, _: &dyn Env) -> Result<Value> {
        Value::tsquery(Query::parse(text)?)
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend(value.as_tsquery()?.to_string().bytes());
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        Value::tsquery(Query::receive(input.rest(), |bytes| receive_lexeme(bytes, env))?)
    }

    fn send(&self, _: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        value.as_tsquery()?.send(out, |lexeme, out| send_lexeme(lexeme, env, out))
    }
}

fn receive_lexeme(bytes: &[u8], env: &dyn Env) -> Option<String> {
    env.client_encoding().decode(bytes).ok().map(String::from)
}

fn send_lexeme(lexeme: &str, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
    env.client_encoding().encode(lexeme).map(|bytes| out.extend_from_slice(&bytes))
}
