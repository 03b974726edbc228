// Policies, bundles and recordings.
#include "c_api/call.hpp"
#include "stile/bundle.hpp"

using namespace stile;
using c_api::required, c_api::status_of;

struct stile_recording : Recording {};

stile_status stile_use_policy(const char* path) {
  return status_of([&] { use_policy(required("stile_use_policy", "path", path)); });
}

stile_status stile_load_bundle(const char* folder) {
  return status_of([&] { load_bundle(required("stile_load_bundle", "folder", folder)); });
}

stile_status stile_recording_create(stile_recording** recording) {
  return status_of([&] {
    *required("stile_recording_create", "recording", recording) = nullptr;
    *recording = new stile_recording;
  });
}

void stile_recording_destroy(stile_recording* recording) { delete recording; }

stile_status stile_recording_save(const stile_recording* recording, const char* path) {
  return status_of(
      [&, function = __func__] { required(function, "recording", recording)->save(required(function, "path", path)); });
}
