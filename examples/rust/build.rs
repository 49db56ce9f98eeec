fn main() -> quern::Result<()> {
    quern::build::compile("kernels.qn")
}
