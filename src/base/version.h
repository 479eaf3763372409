#pragma once

namespace outboard {

/// This build's release number, such as "0.1.0".
const char* version();

}  // namespace outboard
