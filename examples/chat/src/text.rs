//! From a prompt to tokens, and from tokens to an answer.

use anyhow::{Context, Error, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, context};

pub struct Text {
    pub tokeniser: Tokeniser,
    /// How a chat is written out, in Jinja.
    pub template: Option<String>,
    /// What a template calls `bos_token` and `eos_token`.
    pub marks: [String; 2],
    /// The tokens that end an answer.
    pub ends: Vec<u32>,
}

pub enum Tokeniser {
    HuggingFace(tokenizers::Tokenizer),
    Gguf(Box<shimmytok::Tokenizer>),
}

/// An answer as it grows.
pub struct Stream<'t> {
    tokeniser: &'t Tokeniser,
    tokens: Vec<u32>,
    /// The bytes of text that have been given out.
    shown: usize,
}

impl Text {
    pub fn prompt(&self, prompt: &str, is_raw: bool) -> Result<Vec<u32>> {
        if is_raw {
            return self.tokeniser.encode(prompt, true);
        }
        let template =
            self.template.as_ref().context("the model has no template for chats; try --raw")?;
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let [bos_token, eos_token] = self.marks.clone();
        let messages = vec![context! { role => "user", content => prompt }];
        let chat = context! { messages, bos_token, eos_token, add_generation_prompt => true };
        let chat = jinja.render_str(template, chat).context("the model's template failed")?;
        self.tokeniser.encode(&chat, false)
    }

    pub fn stream(&self) -> Stream<'_> {
        Stream { tokeniser: &self.tokeniser, tokens: Vec::new(), shown: 0 }
    }
}

impl Tokeniser {
    /// `is_marked` adds whatever the model wants at the start of a text, as a template does itself.
    fn encode(&self, text: &str, is_marked: bool) -> Result<Vec<u32>> {
        match self {
            Self::HuggingFace(it) => {
                let mut options = tokenizers::EncodeOptions::default();
                options.add_special_tokens = is_marked;
                Ok(it.encode(text, &options).wait().map_err(Error::from_boxed)?[0].ids().to_vec())
            }
            Self::Gguf(it) => {
                let options = shimmytok::EncodeOptions::with_parse_special(is_marked, true);
                Ok(it.encode_with_options(text, &options)?)
            }
        }
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        match self {
            Self::HuggingFace(it) => it.decode(tokens, &<_>::default()).map_err(Error::from_boxed),
            Self::Gguf(it) => Ok(it.decode(tokens, true)?),
        }
    }
}

impl Stream<'_> {
    /// The text that a token adds. One that ends within a character must wait for the next.
    pub fn push(&mut self, token: u32) -> Result<String> {
        self.tokens.push(token);
        let text = self.tokeniser.decode(&self.tokens)?;
        Ok(self.rest(text.trim_end_matches(char::REPLACEMENT_CHARACTER)))
    }

    pub fn finish(mut self) -> Result<String> {
        let text = self.tokeniser.decode(&self.tokens)?;
        Ok(self.rest(&text))
    }

    fn rest(&mut self, text: &str) -> String {
        let rest = text.get(self.shown..).unwrap_or_default();
        self.shown += rest.len();
        rest.into()
    }
}
