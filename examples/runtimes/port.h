/* Endpoints of libfabric on the loopback interface, which make progress only when they are polled. */
#pragma once
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct port {
    struct fid_ep *endpoint;
    struct fid_cq *queue;
    struct fid_av *peers;
};

static void check(int result) {
    if (result < 0) exit(fprintf(stderr, "libfabric: %s\n", fi_strerror(-result)) > 0);
}

static struct port open_port(void) {
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup("udp;ofi_rxd");
    check(fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &info));
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct port port;
    check(fi_fabric(info->fabric_attr, &fabric, NULL));
    check(fi_domain(fabric, info, &domain, NULL));
    check(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &port.queue, NULL));
    check(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &port.peers, NULL));
    check(fi_endpoint(domain, info, &port.endpoint, NULL));
    check(fi_ep_bind(port.endpoint, &port.queue->fid, FI_SEND | FI_RECV));
    check(fi_ep_bind(port.endpoint, &port.peers->fid, 0));
    check(fi_enable(port.endpoint));
    return port;
}

static fi_addr_t address_of(struct port to, struct port from) {
    char name[128];
    size_t length = sizeof name;
    fi_addr_t peer;
    check(fi_getname(&to.endpoint->fid, name, &length));
    check(fi_av_insert(from.peers, name, 1, &peer, 0, NULL));
    return peer;
}
