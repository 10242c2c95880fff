source: {type: consul, url: "${SOURCE}", name: old, services: [orders]}
loader: {type: consul, url: "${TARGET}", name: new}
