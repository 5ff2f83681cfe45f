#pragma once

#include "gstomfilter.h"

#define GST_TYPE_OM_TENSOR_DEC gst_om_tensor_dec_get_type()
G_DECLARE_FINAL_TYPE(GstOmTensorDec, gst_om_tensor_dec, GST, OM_TENSOR_DEC, GstOmFilter)

GST_ELEMENT_REGISTER_DECLARE(omtensordec);
