# Untried: nothing in anneal has run on a Mac. `make package` fills in the address and the checksum.
class Anneal < Formula
  desc "Runtime for small language models and MIL programs"
  url "@URL@"
  sha256 "@SHA256@"
  license "MIT"

  depends_on "cmake" => :build
  depends_on "pkgconf" => :build
  depends_on "hiredis"
  depends_on "jansson"
  depends_on "libmicrohttpd"
  depends_on :macos
  depends_on "pcre2"
  depends_on "utf8proc"

  def install
    system "cmake", "-S", ".", "-B", "build", *std_cmake_args
    system "cmake", "--build", "build", "--target", "product"
    system "cmake", "--install", "build"
  end

  service do
    run [opt_bin/"anneal", "serve"]
    keep_alive successful_exit: false
    error_log_path var/"log/anneal.log"
  end

  test do
    (testpath/"p.mil").write <<~MIL
      program(1.3) { func main<ios18>(tensor<fp32, [2]> x) { tensor<fp32, [2]> y = relu(x = x); } -> (y); }
    MIL
    assert_match "relu", shell_output("#{bin}/anneal mil show p.mil")
  end
end
