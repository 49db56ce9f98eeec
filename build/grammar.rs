//! Generates the parser from `grammar/`.

pub fn generate() {
    println!("cargo::rerun-if-changed=grammar");
    let out = std::env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    let result = lalrpop::Configuration::new().set_in_dir("grammar").set_out_dir(out).process();
    if let Err(error) = result {
        println!("cargo::error=cannot generate the parser: {error}");
    }
}
