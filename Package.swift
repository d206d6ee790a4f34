// swift-tools-version:5.9
// libanneal from source. It needs `brew install jansson utf8proc pcre2 pkgconf`; docs/embedding.md has the rest.
import PackageDescription

let withNeuralEngine = Context.environment["ANNEAL_ANE"] != "OFF"

let package = Package(
    name: "anneal",
    platforms: [.macOS(.v13)],
    products: [.library(name: "Anneal", targets: ["Anneal"])],
    targets: [
        .systemLibrary(name: "Jansson", path: "bindings/swift/Jansson", pkgConfig: "jansson", providers: [.brew(["jansson"])]),
        .systemLibrary(name: "Utf8proc", path: "bindings/swift/Utf8proc", pkgConfig: "libutf8proc", providers: [.brew(["utf8proc"])]),
        .systemLibrary(name: "Pcre2", path: "bindings/swift/Pcre2", pkgConfig: "libpcre2-8", providers: [.brew(["pcre2"])]),
        .target(
            name: "Anneal",
            dependencies: ["Jansson", "Utf8proc", "Pcre2"],
            path: ".",
            exclude: ["src/backend/mlx/plugin"] + (withNeuralEngine ? [] : ["src/backend/ane"]),
            sources: ["src/base", "src/kernels", "src/ir", "src/mil", "src/backend", "src/text", "src/model", "src/engine", "src/api"],
            publicHeadersPath: "include",
            // Flags that SwiftPM calls unsafe are allowed in a dependency that is pinned by revision.
            cSettings: [.headerSearchPath("src"), .unsafeFlags(["-O3", "-ffp-contract=off"])]
                + (withNeuralEngine ? [] : [.define("ANNEAL_NO_ANE")])
        ),
    ],
    cLanguageStandard: .gnu11
)
