fn main() -> Result<(), quern::build::Error> {
    quern::build::compile("kernels.qn")
}
