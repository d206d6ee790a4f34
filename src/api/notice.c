/* notice.c: what users should know about the Neural Engine. docs/embedding.md has the same words. */
#include <string.h>

#include "anneal.h"

static const char ENGLISH[] =
    "anneal reaches the Neural Engine through Apple's private interfaces, which any macOS update can change. "
    "An app that contains this backend cannot be sold in the Mac App Store. "
    "No chip, macOS version or model size has been verified by anneal's authors: run anneal doctor on your own Mac. "
    "The system may reclaim a model's memory some seconds after it is unloaded, and does not count it as the app's.";

static const char CHINESE[] =
    "anneal 通过 Apple 的私有接口使用神经网络引擎，任何 macOS 更新都可能改变这些接口。"
    "包含此后端的应用无法在 Mac App Store 上架。"
    "anneal 的作者尚未验证任何芯片、macOS 版本或模型规模：请在您自己的 Mac 上运行 anneal doctor。"
    "模型卸载后，系统可能要过几秒才会回收其内存，且这部分内存不计入应用的占用。";

const char *anneal_ane_notice(const char *language) {
    return language && strncmp(language, "zh", 2) == 0 ? CHINESE : ENGLISH;
}
